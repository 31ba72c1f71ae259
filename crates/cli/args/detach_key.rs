//! The detach key, which `attach` and `top` share.

use clap::Args;
use ptyhost_client::{Error, Key, Result};

#[derive(Args)]
pub struct DetachKey {
    /// The key that detaches, or "none"
    #[arg(long, value_name = "KEY", env = "PTYHOST_DETACH_KEY", default_value = "C-\\")]
    detach_key: String,
}

impl DetachKey {
    pub fn parse(&self) -> Result<Option<Key>> {
        let is_none = ["", "none", "off"]
            .iter()
            .any(|word| self.detach_key.trim().eq_ignore_ascii_case(word));
        if is_none {
            return Ok(None);
        }
        let key = self.detach_key.parse().map_err(|error| Error::usage(format!("{error}")))?;
        Ok(Some(key))
    }
}
