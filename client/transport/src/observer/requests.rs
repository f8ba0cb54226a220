//! The client's requests that wait for an answer.

use std::collections::VecDeque;

use crate::{List, id::Id};

/// Cancelled requests are never answered. Forgetting one only makes its answer a stray, which is read too.
const MAX_WAITING: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Asked {
    Handshake,
    Page { list: List, cursor: Option<String> },
    Other,
}

#[derive(Debug, Default)]
pub(super) struct Requests(VecDeque<(Id, Asked)>);

impl Requests {
    pub fn add(&mut self, id: Id, asked: Asked) {
        if self.0.len() == MAX_WAITING {
            self.0.remove(self.find_other().unwrap_or(0));
        }
        self.0.push_back((id, asked));
    }

    /// Where two requests could be meant, the answer is taken for definitions.
    pub fn answer(&mut self, id: &Id) -> Option<Asked> {
        let matches = self.0.iter().enumerate().filter(|(_, (own, _))| own == id);
        let (place, _) = matches.min_by_key(|(_, (_, asked))| *asked == Asked::Other)?;
        self.0.remove(place).map(|(_, asked)| asked)
    }

    /// Takes an answer whose id is unknown for that to the oldest ordinary request, if there is one.
    pub fn answer_other(&mut self) -> bool {
        self.find_other().and_then(|place| self.0.remove(place)).is_some()
    }

    pub fn await_definitions(&self) -> bool {
        self.0.iter().any(|(_, asked)| *asked != Asked::Other)
    }

    fn find_other(&self) -> Option<usize> {
        self.0.iter().position(|(_, asked)| *asked == Asked::Other)
    }
}
