//! What a turn has seen, and what the next one is asked to see.
//!
//! Output is taken once a turn, after all that the turn hears and before all that it decides. A
//! decision that must come after all earlier output, or needs a look at the processes, asks for
//! that and is tried again in the next turn.

use std::rc::Rc;
use std::task::Poll;

use super::activity::Look;

/// Proof that all output from before this turn's requests has been taken, or is being held back.
#[derive(Clone, Copy)]
pub struct OutputTaken(());

/// This turn's look at the processes, which always comes with [`OutputTaken`].
#[derive(Clone)]
pub struct FreshLook(Rc<Look>);

impl FreshLook {
    pub(super) fn look(&self) -> &Look {
        &self.0
    }

    pub fn output_taken(&self) -> OutputTaken {
        OutputTaken(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    #[default]
    Nothing,
    Output,
    Look,
}

#[derive(Default)]
pub struct Freshness {
    wanted: Need,
    has_output: bool,
    look: Option<FreshLook>,
}

impl Freshness {
    /// What has been asked for since the last [`Freshness::provide`].
    pub fn wanted(&self) -> Need {
        self.wanted
    }

    /// Says what this turn has. Whoever needs more asks again.
    pub fn provide(&mut self, has_output: bool, look: Option<Look>) {
        let look = look.map(|look| FreshLook(Rc::new(look)));
        *self = Freshness { wanted: Need::Nothing, has_output, look };
    }

    pub fn poll_output(&mut self) -> Poll<OutputTaken> {
        if self.has_output {
            return Poll::Ready(OutputTaken(()));
        }
        self.wanted = self.wanted.max(Need::Output);
        Poll::Pending
    }

    pub fn poll_look(&mut self) -> Poll<FreshLook> {
        if let Some(look) = &self.look {
            return Poll::Ready(look.clone());
        }
        self.wanted = Need::Look;
        Poll::Pending
    }
}
