//! Interactive shells that mark their prompts and commands, and start as they would without that.
