//! Where sessions are: on this machine or on another.

use std::sync::Arc;

use ptyhost_protocol::SessionId;

use crate::local::Local;
use crate::remote::Remote;

#[derive(Clone, Debug)]
pub enum Machine {
    Local(Arc<Local>),
    Remote(Arc<Remote>),
}

impl Machine {
    pub fn is_remote(&self) -> bool {
        matches!(self, Machine::Remote(_))
    }

    pub fn address(&self, id: SessionId) -> Address {
        Address { machine: self.clone(), id }
    }
}

/// All that it takes to reach one session.
#[derive(Clone, Debug)]
pub struct Address {
    pub machine: Machine,
    pub id: SessionId,
}
