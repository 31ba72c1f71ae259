//! The session options that come with a script: each is applied or refused, and none is ignored.

use std::path::Path;

use ptyhost_protocol::*;

use crate::session::state::State;

/// Refuses an option that is set and is not the session's, and for a script that is yet to run
/// what could not be applied.
pub fn check(wanted: &Spec, is_to_run: bool, state: &State) -> Result<(), Error> {
    if let Some(option) = first_difference(wanted, state) {
        let session = state.record().id.clone();
        return Err(Error::OptionDiffers { session, option: option.to_owned() });
    }
    if !is_to_run {
        return Ok(());
    }
    if let Some(cwd) = wanted.cwd.as_ref().map(Path::new) {
        // The last part has it fail for a file, and for a directory that may not be entered.
        cwd.join(".").metadata().doing(format_args!("enter the directory {cwd:?}"))?;
    }
    for (key, value) in &wanted.env {
        if !key.to_str().is_some_and(is_identifier) {
            return Err(Error::usage(format!("a shell cannot have a variable named {key:?}")));
        }
        if value.as_ref().is_some_and(|value| value.as_encoded_bytes().contains(&0)) {
            return Err(Error::usage(format!("the value of {key:?} has a NUL byte")));
        }
    }
    Ok(())
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn first_difference(wanted: &Spec, state: &State) -> Option<&'static str> {
    fn differs<T: Default + PartialEq>(wanted: &T, own: &T) -> bool {
        choice_differs(false, wanted, own)
    }
    fn choice_differs<T: Default + PartialEq>(is_chosen: bool, wanted: &T, own: &T) -> bool {
        (is_chosen || *wanted != T::default()) && wanted != own
    }
    let record = state.record();
    let identity = |owner: &Option<Known>| owner.as_ref().map(|owner| owner.identity.clone());
    let Spec { rules, chosen, .. } = wanted;
    let options = [
        ("tty", wanted.kind.runs_scripts() && wanted.kind != record.kind),
        ("size", differs(&wanted.size, &Some(record.size()))),
        ("label", !has_labels(&record.labels, &wanted.labels)),
        ("log-limit", differs(&wanted.log_limit, &Some(record.log_limit))),
        ("no-record", differs(&wanted.no_record, &state.live().no_record)),
        ("owner", differs(&identity(&wanted.owner), &identity(&record.owner))),
        (
            "owner-grace",
            choice_differs(chosen.owner_grace, &rules.owner_grace_ms, &record.rules.owner_grace_ms),
        ),
        ("kill-after", differs(&rules.kill_after_ms, &record.rules.kill_after_ms)),
        ("park-after", differs(&rules.park_after_ms, &record.rules.park_after_ms)),
        ("helper", differs(&rules.helpers, &record.rules.helpers)),
        ("lifetime", choice_differs(chosen.lifetime, &rules.lifetime, &record.rules.lifetime)),
    ];
    options.into_iter().find(|&(_, differs)| differs).map(|(option, _)| option)
}
