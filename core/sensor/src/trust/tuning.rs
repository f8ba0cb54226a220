//! The operator's severity overrides and suppressions.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Alert;
use crate::{ItemKind, ServerId, Severity};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tuning {
    pub overrides: BTreeMap<ServerId, Override>,
    pub suppressions: Vec<Suppression>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub severity: Severity,
    /// Without it the override can only raise.
    #[serde(default)]
    pub explicit: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suppression {
    pub server_id: ServerId,
    /// Without it, every item of the server.
    pub tool: Option<String>,
}

impl Tuning {
    pub(super) fn apply(&self, server: &ServerId, alert: &mut Alert) {
        let item = &alert.key.item;
        let matches = |rule: &Suppression| {
            rule.server_id == *server
                && rule.tool.as_ref().is_none_or(|tool| item.kind == ItemKind::Tool && item.name == *tool)
        };
        // Judged before the override, so that lowering a severity never opens the way to hiding it.
        alert.suppressed = alert.severity <= Severity::Low && self.suppressions.iter().any(matches);
        alert.urgent &= !alert.suppressed;
        if let Some(rule) = self.overrides.get(server) {
            alert.severity = if rule.explicit { rule.severity } else { rule.severity.max(alert.severity) };
        }
    }
}
