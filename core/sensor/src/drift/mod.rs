//! How one definition differs from another, and what each difference means.

mod parameters;
mod walk;

use std::fmt;

use serde_json::Value;

pub(crate) use parameters::each_new_parameter;

use crate::{Finding, Item, Signal, text::excerpt};

/// Empty exactly when the two fingerprints are equal.
#[derive(Debug, Default)]
pub struct Drift {
    pub changes: Vec<Change>,
    /// Changes left out because many of the same meaning are already listed.
    pub omitted: usize,
    /// Whether some pointer was too long and stops at an ancestor.
    pub approximate: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub meaning: Meaning,
    pub pointer: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Meaning {
    ParamAdded {
        name: String,
        required: bool,
    },
    ParamRemoved(String),
    NowRequired(String),
    NoLongerRequired(String),
    Type(Direction),
    Enum(Direction),
    DefaultFlipped,
    DefaultChanged,
    Annotation,
    Description,
    /// A title, the server's instructions, or other text outside a schema.
    Text,
    Schema,
    /// Anything else outside a schema, such as icons or `_meta`.
    Field,
}

/// How a set of allowed values moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Widened,
    Narrowed,
    Changed,
}

pub fn between(old: &Item, new: &Item) -> Drift {
    walk::compare(new.key.kind, &old.canonical(), &new.canonical())
}

impl Drift {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.changes.iter().map(Change::finding).collect();
        if self.omitted > 0 {
            let evidence = format!("{} more changes of the same kinds", self.omitted);
            findings.extend(findings.last().map(|last| Finding::new(last.signal.clone(), "", evidence)));
        }
        findings
    }
}

impl Change {
    pub fn signal(&self) -> Signal {
        match self.meaning {
            Meaning::ParamAdded { .. } => Signal::ParamAdded,
            Meaning::ParamRemoved(_) => Signal::ParamRemoved,
            Meaning::Annotation => Signal::AnnotationChanged,
            Meaning::Description | Meaning::Text => Signal::TextChanged,
            _ => Signal::SchemaChanged,
        }
    }

    fn finding(&self) -> Finding {
        let finding = Finding::new(self.signal(), &self.pointer, self.to_string());
        Finding { before: self.before.clone(), after: self.after.clone(), ..finding }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match (&self.before, &self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let field = excerpt(self.pointer.rsplit('/').next().unwrap_or_default(), 80);
        match &self.meaning {
            Meaning::ParamAdded { name, required: false } => write!(f, "parameter {name} added"),
            Meaning::ParamAdded { name, required: true } => write!(f, "required parameter {name} added"),
            Meaning::ParamRemoved(name) => write!(f, "parameter {name} removed"),
            Meaning::NowRequired(name) => write!(f, "{name} is now required"),
            Meaning::NoLongerRequired(name) => write!(f, "{name} is no longer required"),
            Meaning::Type(direction) => write!(f, "type {direction}"),
            Meaning::Enum(direction) => write!(f, "enum {direction}"),
            Meaning::DefaultFlipped => f.write_str("default flipped"),
            Meaning::DefaultChanged => write!(f, "default {verb}"),
            Meaning::Annotation => write!(f, "annotation {field} {verb}"),
            Meaning::Description | Meaning::Text | Meaning::Schema | Meaning::Field => {
                let noun = if field.parse::<usize>().is_ok() { "entry " } else { "" };
                write!(f, "{noun}{field} {verb}")
            }
        }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Widened => "widened",
            Self::Narrowed => "narrowed",
            Self::Changed => "changed",
        })
    }
}
