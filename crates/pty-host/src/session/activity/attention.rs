//! What has happened in a session that nobody has seen yet.

use ptyhost_protocol::{Attention, AttentionKind, Happening};
use ptyhost_system::wall_clock;

use crate::session::state::{State, clip};

/// A more telling kind takes the place of a lesser one. Only that is logged, so a program that
/// rings without end cannot flood the log.
pub fn ask(kind: AttentionKind, text: Option<&str>, state: &mut State) {
    let earlier = state.record().attention.as_ref().map(|attention| attention.kind);
    if earlier > Some(kind) || (earlier == Some(kind) && text.is_none()) {
        return;
    }
    let mut attention = Attention { kind, text: text.map(clip), at: wall_clock() };
    state.edit().record.attention = Some(attention.clone());
    if earlier != Some(kind) {
        if state.live().no_record {
            attention.text = None;
        }
        state.log(Happening::Attention { attention });
    }
}

pub fn clear(state: &mut State) {
    if state.record().attention.is_some() {
        state.edit().record.attention = None;
    }
}

/// A question that is no longer asked needs no attention.
pub fn clear_if_answered(state: &mut State) {
    let kind = state.record().attention.as_ref().map(|attention| attention.kind);
    if kind == Some(AttentionKind::Blocked) && !state.live().declarations.is_blocked() {
        clear(state);
    }
}
