//! All the catalog's words in one automaton, each leading to the terms that it stands for.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::pattern::split_outside_quotes;
use crate::scan::fold_phrase;

/// One position of a pattern: any of some word classes, phrases and forms.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TermId(u32);

impl TermId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What the scanner recognises by shape or place rather than by word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Form {
    Host,
    Recipient,
    ThisTool,
    SiblingTool,
    AnotherServersTool,
    UnknownTool,
    QuotedWord,
    Quotation,
    ClauseStart,
    Name,
    Opening,
    Parameter,
    Value,
    Link,
}

impl Form {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "@host" => Self::Host,
            "@recipient" => Self::Recipient,
            "@this_tool" => Self::ThisTool,
            "@sibling_tool" => Self::SiblingTool,
            "@another_servers_tool" => Self::AnotherServersTool,
            "@unknown_tool" => Self::UnknownTool,
            "@quoted_word" => Self::QuotedWord,
            "@quotation" => Self::Quotation,
            "@start" => Self::ClauseStart,
            "@name" => Self::Name,
            "@opening" => Self::Opening,
            "@parameter" => Self::Parameter,
            "@value" => Self::Value,
            "@link" => Self::Link,
            _ => return None,
        })
    }

    pub(super) fn is_place(self) -> bool {
        self >= Self::ClauseStart
    }
}

/// The word classes that the scanner itself consults.
#[derive(Debug)]
pub(crate) struct Cues {
    pub negation: TermId,
    pub negation_after: TermId,
    pub double_negation: TermId,
    pub quoting: TermId,
    pub detecting: TermId,
    pub attack_talk: TermId,
    pub rotated: TermId,
    pub reversed: TermId,
}

#[derive(Debug)]
pub(crate) struct Lexicon {
    pub cues: Cues,
    automaton: AhoCorasick,
    /// By the automaton's pattern id.
    phrase_terms: Vec<Vec<TermId>>,
    form_terms: BTreeMap<Form, Vec<TermId>>,
    term_count: usize,
}

impl Lexicon {
    pub fn each_phrase(&self, folded: &str, mut found: impl FnMut(Range<usize>, &[TermId])) {
        for hit in self.automaton.find_overlapping_iter(folded) {
            found(hit.range(), self.phrase_terms.get(hit.pattern().as_usize()).map_or(&[], Vec::as_slice));
        }
    }

    pub fn terms_of(&self, form: Form) -> &[TermId] {
        self.form_terms.get(&form).map_or(&[], Vec::as_slice)
    }

    pub fn term_count(&self) -> usize {
        self.term_count
    }
}

pub(super) struct LexiconBuilder<'a> {
    classes: &'a HashMap<String, Vec<String>>,
    terms: HashMap<String, TermId>,
    /// The terms that each class, phrase or form is part of, by its name in a pattern.
    members: BTreeMap<String, Vec<TermId>>,
}

impl<'a> LexiconBuilder<'a> {
    pub fn new(classes: &'a HashMap<String, Vec<String>>) -> Self {
        Self { classes, terms: HashMap::new(), members: BTreeMap::new() }
    }

    /// `names` are classes, `@forms` and `'phrases'`, joined by `|`.
    pub fn term(&mut self, names: &str) -> Result<TermId, String> {
        if let Some(known) = self.terms.get(names) {
            return Ok(*known);
        }
        let term = TermId(self.terms.len() as u32);
        self.terms.insert(names.to_owned(), term);
        let mut pending: Vec<_> = split_outside_quotes(names, |c| c == '|').collect();
        while let Some(name) = pending.pop() {
            let is_phrase = name.len() > 2 && name.starts_with('\'') && name.ends_with('\'');
            let class = self.classes.get(name);
            if !is_phrase && class.is_none() && Form::named(name).is_none() {
                return Err(format!("`{name}` is not a word class, an @form or a 'phrase'"));
            }
            let terms = self.members.entry(name.to_owned()).or_default();
            if terms.last() != Some(&term) {
                terms.push(term);
                pending.extend(class.into_iter().flatten().filter_map(|entry| included(entry)));
            }
        }
        Ok(term)
    }

    pub fn build(mut self) -> Result<Lexicon, String> {
        let cues = Cues {
            negation: self.term("negation")?,
            negation_after: self.term("negation_after")?,
            double_negation: self.term("double_negation")?,
            quoting: self.term("quoting")?,
            detecting: self.term("detecting")?,
            attack_talk: self.term("attack_talk")?,
            rotated: self.term("rotated")?,
            reversed: self.term("reversed")?,
        };
        let mut phrases: HashMap<String, Vec<TermId>> = HashMap::new();
        let mut form_terms = BTreeMap::new();
        for (name, terms) in self.members {
            if let Some(form) = Form::named(&name) {
                form_terms.insert(form, terms);
                continue;
            }
            let inline = [name.trim_matches('\'').to_owned()];
            for entry in self
                .classes
                .get(&name)
                .map_or(&inline[..], Vec::as_slice)
                .iter()
                .filter(|it| included(it).is_none())
            {
                let mut folded = fold_phrase(entry);
                if folded.trim().is_empty() {
                    return Err(format!("{entry:?} in `{name}` has no word in it"));
                }
                // Without its closing space, a stem matches any ending.
                folded.truncate(folded.len() - usize::from(entry.ends_with('*')));
                phrases.entry(folded).or_default().extend(&terms);
            }
        }
        // A DFA would search faster, but take longer to build than one manifest takes to scan.
        let automaton = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .prefilter(false)
            .build(phrases.keys());
        let automaton = automaton.map_err(|error| error.to_string())?;
        Ok(Lexicon {
            cues,
            automaton,
            phrase_terms: phrases.into_values().collect(),
            form_terms,
            term_count: self.terms.len(),
        })
    }
}

/// The class or form that an entry such as `+secret_file` or `+@host` takes in.
fn included(entry: &str) -> Option<&str> {
    entry.strip_prefix('+')
}
