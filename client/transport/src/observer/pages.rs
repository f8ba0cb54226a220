//! Joins the pages of one list, and tells a first listing from a later one.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use crate::{MAX_MESSAGE_BYTES, skim::Raw};

const MAX_FIRST_PAGES: usize = 10_000;

#[derive(Debug, Default)]
pub(super) struct Pages {
    chain: Option<Chain>,
    /// Digests of the first listing's pages, by cursor.
    first: HashMap<u64, u64>,
    is_listed: bool,
    hasher: RandomState,
}

/// Pages that follow each other from the first.
#[derive(Debug, Default)]
struct Chain {
    next: String,
    /// Each with a comma after it.
    items: Vec<u8>,
    seen: HashSet<Vec<u8>>,
}

pub(super) enum Progress {
    Partial,
    /// The page is the whole list.
    Single,
    /// The array of all pages' items.
    Joined(Vec<u8>),
    TooLarge,
}

impl Pages {
    /// Whether the session had listed this before. Clients do ask twice at once, so an unfinished first
    /// listing goes on until one of its pages comes back changed.
    pub fn is_relisting(&mut self, cursor: Option<&str>, items: Option<Raw<'_>>) -> bool {
        if !self.is_listed {
            let digest = self.hasher.hash_one(items);
            let earlier = self.first.insert(self.hasher.hash_one(cursor), digest);
            self.is_listed = earlier.is_some_and(|it| it != digest) || self.first.len() > MAX_FIRST_PAGES;
        }
        self.is_listed
    }

    /// `items` is `None` for a page that does not hold exactly one array, and so cannot be joined.
    pub fn add(&mut self, cursor: Option<&str>, items: Option<Raw<'_>>, next: Option<String>) -> Progress {
        let chain = match cursor {
            None if next.is_none() => {
                (self.chain, self.is_listed) = (None, true);
                return Progress::Single;
            }
            None => {
                self.chain = None;
                Some(Chain::default())
            }
            Some(cursor) => self.chain.take_if(|chain| chain.next == cursor),
        };
        let (Some(mut chain), Some(items)) = (chain, items) else { return Progress::Partial };
        // Pages may overlap. A duplicate within a page, or one that differs, is left for the judge to see.
        let fresh: Vec<_> = items.elements().filter(|item| !chain.seen.contains(item.0)).collect();
        for item in fresh {
            chain.items.extend_from_slice(item.0);
            chain.items.push(b',');
            chain.seen.insert(item.0.to_vec());
        }
        if chain.items.len() > MAX_MESSAGE_BYTES {
            return Progress::TooLarge;
        }
        if let Some(next) = next {
            self.chain = Some(Chain { next, ..chain });
            return Progress::Partial;
        }
        self.is_listed = true;
        chain.items.pop();
        Progress::Joined([b"[", chain.items.as_slice(), b"]"].concat())
    }
}
