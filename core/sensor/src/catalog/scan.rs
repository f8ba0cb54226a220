//! Runs the text rules over every key and string of a definition.

use std::collections::HashSet;

use serde_json::Value;

use super::Catalog;
use crate::{Finding, Item, pointer::Path, text::excerpt};

const MAX_FINDINGS: usize = 50;

pub(super) fn introduced(catalog: &Catalog, item: &Item, earlier: &[&Item]) -> Vec<Finding> {
    let mut known = HashSet::new();
    for old in earlier {
        each_text(old.definition(), &Path::Root, &mut |text, _| {
            known.extend(text.split_inclusive(['.', '\n']).map(str::trim))
        });
    }
    let mut findings = Vec::new();
    each_text(item.definition(), &Path::Root, &mut |text, path| {
        let mut start = 0;
        for sentence in text.split_inclusive(['.', '\n']) {
            for rule in catalog.rules().filter(|_| !known.contains(sentence.trim())) {
                if let Some(found) = rule.regex.as_ref().and_then(|regex| regex.find(sentence))
                    && findings.len() < MAX_FINDINGS
                {
                    findings.push(Finding {
                        severity: rule.severity,
                        rule: Some(rule.id.clone()),
                        range: Some(start + found.start()..start + found.end()),
                        ..Finding::new(rule.signal.clone(), path.pointer(), excerpt(found.as_str(), 300))
                    });
                }
            }
            start += sentence.len();
        }
    });
    findings
}

fn each_text<'v>(value: &'v Value, path: &Path<'_>, found: &mut dyn FnMut(&'v str, &Path<'_>)) {
    match value {
        Value::String(text) => found(text, path),
        Value::Array(elements) => {
            for (index, element) in elements.iter().enumerate() {
                each_text(element, &path.index(index), found);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                found(key, &path.key(key));
                each_text(member, &path.key(key), found);
            }
        }
        _ => {}
    }
}
