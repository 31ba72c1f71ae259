//! Values as people type them.

use std::time::Duration;

use ptyhost_client::{Offset, Pid, ReadFrom, Size};

type Parsed<T> = Result<T, String>;

/// `500ms`, `90s`, `1m30s`, `1.5h`, in any letter case.
pub fn duration(text: &str) -> Parsed<Duration> {
    humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|error| format!("{text:?} is not a duration such as 500ms, 30s or 1m30s: {error}"))
}

/// `COLSxROWS`.
pub fn size(text: &str) -> Parsed<Size> {
    let side = |side: &str| side.trim().parse().ok();
    let size = text
        .split_once(['x', 'X', '×'])
        .and_then(|(cols, rows)| Some(Size { cols: side(cols)?, rows: side(rows)? }));
    size.filter(|size| size.usable().is_some()).ok_or_else(|| {
        format!("{text:?} is not a size such as 120x40, with each side from 1 to 65535")
    })
}

/// `4096`, `64k`, `1MiB`, `2GB`. A bare letter is a power of 1,024, as it is for `head` and `du`.
pub fn bytes(text: &str) -> Parsed<u64> {
    let text = text.trim();
    let binary = if text.ends_with(['k', 'K', 'm', 'M', 'g', 'G', 't', 'T']) { "iB" } else { "" };
    let size = format!("{text}{binary}").parse::<bytesize::ByteSize>();
    size.map(|size| size.0)
        .map_err(|_| format!("{text:?} is not a size such as 4096, 64k or 10MiB"))
}

pub fn offset(text: &str) -> Parsed<Offset> {
    text.trim()
        .parse()
        .map(Offset)
        .map_err(|_| format!("{text:?} is not an offset, which is a number of bytes"))
}

/// An offset, or `now`.
pub fn place(text: &str) -> Parsed<ReadFrom> {
    if text.trim().eq_ignore_ascii_case("now") {
        return Ok(ReadFrom::Last(0));
    }
    offset(text).map(ReadFrom::Offset).map_err(|error| format!("{error}, or `now`"))
}

/// A command's number, or `None` for the last.
#[derive(Clone, Copy)]
pub struct CommandNumber(pub Option<u64>);

pub fn command_number(text: &str) -> Parsed<CommandNumber> {
    if text.trim().eq_ignore_ascii_case("last") {
        return Ok(CommandNumber(None));
    }
    let number = text
        .trim()
        .parse()
        .map_err(|_| format!("{text:?} is not a command's number, or `last`"))?;
    Ok(CommandNumber(Some(number)))
}

pub fn pid(text: &str) -> Parsed<Pid> {
    let pid = text.trim().parse().ok().filter(|&pid| pid > 0 && pid <= i32::MAX as u32);
    pid.map(Pid).ok_or_else(|| format!("{text:?} is not a pid"))
}

/// `KEY=VALUE`.
pub fn pair(text: &str) -> Parsed<(String, String)> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    // The text may be a secret that lacks its key, so it is not repeated here.
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or_else(|| "expected KEY=VALUE".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_agree() {
        for text in ["90s", "1m30s", "1M30S", "1m 30s", "1.5m", "90000ms", " 90 s\r\n"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(90)), "{text:?}");
        }
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        for text in ["80x24", "80X24", "80 x 24\r"] {
            assert_eq!(size(text), Ok(Size { cols: 80, rows: 24 }), "{text:?}");
        }
        for text in ["1048576", "1m", "1M", "1024k", "1MiB", "1 mib"] {
            assert_eq!(bytes(text), Ok(1 << 20), "{text:?}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        assert!(duration("30").unwrap_err().contains("unit"));
        assert!(["", "-1s", "soon"].map(duration).iter().all(Result::is_err));
        assert!(["0x0", "80", "80x", "70000x1"].map(size).iter().all(Result::is_err));
        assert!(["", "-1", "lots"].map(bytes).iter().all(Result::is_err));
        assert!(["0", "-1", "4294967295"].map(pid).iter().all(Result::is_err));
    }
}
