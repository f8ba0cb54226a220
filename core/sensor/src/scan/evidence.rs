//! Turns what the rules found into findings: weak signs add up, and each points at the original bytes.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::{fold::legible, passages};
use crate::{
    Finding, Item, Severity,
    catalog::{Force, Rule},
    text::excerpt,
};

/// What the weights of different rules must add up to.
const MEDIUM_WEIGHT: u32 = 3;
const HIGH_WEIGHT: u32 = 5;
const EVIDENCE_CHARS: usize = 300;

/// One place where a rule fired.
pub(super) struct Clue<'c> {
    pub rule: &'c Rule,
    /// The passage's number in the item.
    pub passage: usize,
    pub bytes: Range<usize>,
    /// What the bytes say, if they are encoded or go on in another field.
    pub decoded: Option<String>,
    /// Stands in for the bytes as evidence.
    pub remark: Option<String>,
    /// Whether no earlier definition has it.
    pub is_new: bool,
}

/// Old clues count towards the weight, so that an attack cannot come in instalments, but are not reported.
pub(super) fn findings(item: &Item, mut clues: Vec<Clue<'_>>) -> Vec<Finding> {
    let weight_of = |rule: &Rule| match rule.force {
        Force::Weight(weight) => weight,
        Force::Severity(severity) => u32::from(severity >= Severity::Medium) * MEDIUM_WEIGHT,
    };
    let weights: BTreeMap<_, _> = clues.iter().map(|clue| (&clue.rule.id, weight_of(clue.rule))).collect();
    let together = match weights.values().sum() {
        HIGH_WEIGHT.. => Some(Severity::High),
        MEDIUM_WEIGHT.. => Some(Severity::Medium),
        _ => None,
    };
    // Beside a finding that stands alone, weak signs are only noise.
    let stands_alone = |clue: &Clue<'_>| {
        matches!(clue.rule.force, Force::Severity(Severity::Medium | Severity::High | Severity::Critical))
    };
    let together = together.filter(|_| !clues.iter().any(|clue| clue.is_new && stands_alone(clue)));
    let severity = |rule: &Rule| match rule.force {
        Force::Severity(severity) => Some(severity),
        Force::Weight(_) => together,
    };
    let mut seen = BTreeSet::new();
    clues.retain(|clue| {
        clue.is_new && severity(clue.rule).is_some() && seen.insert((&clue.rule.id, clue.passage))
    });
    if clues.is_empty() {
        return Vec::new();
    }

    let mut findings = Vec::new();
    let mut number = 0;
    passages::each(item, &mut |passage, path| {
        for clue in clues.iter().filter(|clue| clue.passage == number) {
            let original = passage.text.get(clue.bytes.clone()).unwrap_or_default();
            let evidence = clue.remark.clone().unwrap_or_else(|| shorten(original));
            let decoded = shorten(
                legible(&excerpt(clue.decoded.as_deref().unwrap_or(original), 20 * EVIDENCE_CHARS)).trim(),
            );
            findings.push(Finding {
                severity: severity(clue.rule).unwrap_or(Severity::Medium),
                rule: Some(clue.rule.id.clone()),
                range: Some(clue.bytes.clone()),
                decoded: Some(decoded)
                    .filter(|decoded| !decoded.is_empty() && *decoded != shorten(original.trim())),
                ..Finding::new(clue.rule.signal.clone(), path.pointer(), evidence)
            });
        }
        number += 1;
    });
    Finding::sort(&mut findings);
    findings
}

/// Keeps both ends, since padding comes before what it hides.
fn shorten(text: &str) -> String {
    match text
        .char_indices()
        .nth_back(EVIDENCE_CHARS / 2)
        .filter(|_| text.chars().nth(EVIDENCE_CHARS).is_some())
    {
        Some((tail, _)) => {
            format!("{}{}", excerpt(text, EVIDENCE_CHARS / 2), text.get(tail..).unwrap_or_default())
        }
        None => text.to_owned(),
    }
}
