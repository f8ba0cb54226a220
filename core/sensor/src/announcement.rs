//! Changes that the operator declares in advance, and exactly what each declaration covers.

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
    str::FromStr,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ItemKey, ItemKind,
    drift::{Change, Drift, Meaning},
    position::Position,
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ExpectedChange {
    AddParam(String),
    RemoveParam(String),
    ChangeDescription,
    ChangeSchema,
    ChangeAnnotations,
    AddTool,
    RemoveTool,
    ChangeEndpoint,
    BumpVersion,
    Any,
}

const PHRASES: [(&str, ExpectedChange); 8] = [
    ("change description", ExpectedChange::ChangeDescription),
    ("change schema", ExpectedChange::ChangeSchema),
    ("change annotations", ExpectedChange::ChangeAnnotations),
    ("add tool", ExpectedChange::AddTool),
    ("remove tool", ExpectedChange::RemoveTool),
    ("change endpoint", ExpectedChange::ChangeEndpoint),
    ("bump version", ExpectedChange::BumpVersion),
    ("any", ExpectedChange::Any),
];

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a change that can be announced; use \"add param NAME\", \"remove param NAME\", \
     \"change description\", \"change schema\", \"change annotations\", \"add tool\", \"remove tool\", \
     \"change endpoint\", \"bump version\" or \"any\" (prose goes in --note)"
)]
pub struct UnknownChange(String);

impl FromStr for ExpectedChange {
    type Err = UnknownChange;

    fn from_str(text: &str) -> Result<Self, UnknownChange> {
        let words: Vec<_> = text.split_whitespace().collect();
        let phrase = |words: &[&str]| words.join(" ").to_lowercase();
        let parsed = match words.split_last() {
            Some((name, start)) if phrase(start) == "add param" => Some(Self::AddParam((*name).to_owned())),
            Some((name, start)) if phrase(start) == "remove param" => {
                Some(Self::RemoveParam((*name).to_owned()))
            }
            _ => PHRASES.into_iter().find(|(known, _)| *known == phrase(&words)).map(|(_, change)| change),
        };
        parsed.ok_or_else(|| UnknownChange(text.to_owned()))
    }
}

impl fmt::Display for ExpectedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AddParam(name) => write!(f, "add param {name}"),
            Self::RemoveParam(name) => write!(f, "remove param {name}"),
            _ => f.write_str(
                PHRASES.iter().find(|(_, change)| change == self).map_or("", |(phrase, _)| phrase),
            ),
        }
    }
}

impl TryFrom<String> for ExpectedChange {
    type Error = UnknownChange;

    fn try_from(text: String) -> Result<Self, UnknownChange> {
        text.parse()
    }
}

impl From<ExpectedChange> for String {
    fn from(change: ExpectedChange) -> Self {
        change.to_string()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Announcement {
    pub id: i64,
    pub tool: Option<String>,
    pub changes: Vec<ExpectedChange>,
    pub created: Timestamp,
    pub valid_until: Timestamp,
    /// Set once the expiry has been seen to pass, so that turning the clock back revives nothing.
    pub seen_expired: bool,
    /// The items for which it has been used.
    pub used: BTreeSet<ItemKey>,
}

impl Announcement {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.seen_expired || now > self.valid_until
    }

    /// Whether it has nothing left to cover.
    pub fn is_spent(&self) -> bool {
        let is_used = |change: &ExpectedChange| {
            let kind = match change {
                ExpectedChange::Any => None,
                ExpectedChange::ChangeEndpoint => Some(ItemKind::Endpoint),
                ExpectedChange::BumpVersion => Some(ItemKind::Version),
                _ => self.tool.as_ref().map(|_| ItemKind::Tool),
            };
            self.used.iter().any(|item| Some(item.kind) == kind)
        };
        self.changes.iter().all(is_used)
    }

    /// A report may wait in a spool until after the expiry; what counts is when it was observed.
    fn spans(&self, observed: Timestamp, now: Timestamp) -> bool {
        let clock_went_back = self.seen_expired && now <= self.valid_until;
        (self.created..=self.valid_until).contains(&observed) && !clock_went_back
    }

    fn offers(&self, item: &ItemKey, change: &ExpectedChange) -> bool {
        let applies = match change {
            ExpectedChange::ChangeEndpoint => item.kind == ItemKind::Endpoint,
            ExpectedChange::BumpVersion => item.kind == ItemKind::Version,
            _ => match &self.tool {
                Some(tool) => item.kind == ItemKind::Tool && item.name == *tool,
                None => item.kind.is_definition() || item.kind == ItemKind::Version,
            },
        };
        applies && (*change == ExpectedChange::Any || !self.used.contains(item))
    }
}

/// What happened to an item, as far as an announcement can speak of it.
pub(crate) enum Event<'a> {
    Added,
    Removed,
    Changed(&'a Drift),
    EndpointChanged,
    VersionBumped,
}

/// The declarations that are on offer for one item at one time.
pub(crate) struct Cover<'a> {
    item: &'a ItemKey,
    offers: Vec<(i64, &'a ExpectedChange)>,
}

impl<'a> Cover<'a> {
    pub fn new(
        announcements: &'a [Announcement],
        item: &'a ItemKey,
        observed: Timestamp,
        now: Timestamp,
    ) -> Self {
        let live = announcements.iter().filter(|announcement| announcement.spans(observed, now));
        let offers = live.flat_map(|it| {
            it.changes.iter().filter(|change| it.offers(item, change)).map(|change| (it.id, change))
        });
        Self { item, offers: offers.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.offers.is_empty()
    }

    /// The announcements that together cover all of `event` and name each risky parameter.
    pub fn of(&self, event: &Event<'_>, risky: &[String]) -> Option<BTreeSet<i64>> {
        let for_tool = |change| self.find(&change).filter(|_| self.item.kind == ItemKind::Tool);
        let declared = match event {
            Event::Added => for_tool(ExpectedChange::AddTool).map(|id| vec![id]),
            Event::Removed => for_tool(ExpectedChange::RemoveTool).map(|id| vec![id]),
            Event::Changed(drift) => self.of_drift(drift),
            Event::EndpointChanged => self.find(&ExpectedChange::ChangeEndpoint).map(|id| vec![id]),
            Event::VersionBumped => self.find(&ExpectedChange::BumpVersion).map(|id| vec![id]),
        };
        let declared = declared.or_else(|| Some(vec![self.find(&ExpectedChange::Any)?]))?;
        let named = risky.iter().map(|name| self.find(&ExpectedChange::AddParam(name.clone())));
        declared.into_iter().map(Some).chain(named).collect()
    }

    fn of_drift(&self, drift: &Drift) -> Option<Vec<i64>> {
        if drift.omitted > 0 || drift.approximate {
            return None;
        }
        let owned = self.owned_by_parameters(drift);
        let of_change = |change: &Change| {
            let owner = owned.iter().find(|(pointer, _)| is_within(&change.pointer, pointer));
            owner.map(|(_, id)| *id).or_else(|| self.of_change(change))
        };
        drift.changes.iter().map(of_change).collect()
    }

    /// Where the own schemas of the announced parameters are, including `$defs` that came or went with them.
    fn owned_by_parameters<'d>(&self, drift: &'d Drift) -> Vec<(&'d str, i64)> {
        let mut pending: Vec<(&Change, i64)> = Vec::new();
        for change in &drift.changes {
            let declared = match &change.meaning {
                Meaning::ParamAdded { name, .. } => self.find(&ExpectedChange::AddParam(name.clone())),
                Meaning::ParamRemoved(name) => self.find(&ExpectedChange::RemoveParam(name.clone())),
                _ => None,
            };
            pending.extend(declared.map(|id| (change, id)));
        }
        let mut unclaimed: Vec<_> =
            drift.changes.iter().filter(|it| it.before.is_none() != it.after.is_none()).collect();
        let mut owned = Vec::new();
        while let Some((owner, id)) = pending.pop() {
            owned.push((owner.pointer.as_str(), id));
            let mut targets = HashSet::new();
            [&owner.before, &owner.after]
                .into_iter()
                .flatten()
                .for_each(|schema| references(schema, &mut targets));
            let referred = unclaimed.extract_if(.., |change| {
                let place = change.pointer.strip_prefix("/inputSchema");
                change.before.is_none() == owner.before.is_none()
                    && place.is_some_and(|place| targets.contains(place))
            });
            pending.extend(referred.map(|change| (change, id)));
        }
        owned
    }

    fn of_change(&self, change: &Change) -> Option<i64> {
        let field = change.pointer.split('/').nth(1).unwrap_or_default();
        let in_schema = matches!(
            Position::Definition(self.item.kind).member(field),
            Position::Schema | Position::Arguments
        );
        let specific = match change.meaning {
            Meaning::Description => self.find(&ExpectedChange::ChangeDescription),
            Meaning::Annotation => self.find(&ExpectedChange::ChangeAnnotations),
            _ => None,
        };
        specific.or_else(|| self.find(&ExpectedChange::ChangeSchema).filter(|_| in_schema))
    }

    fn find(&self, wanted: &ExpectedChange) -> Option<i64> {
        self.offers.iter().find(|(_, change)| *change == wanted).map(|(id, _)| *id)
    }
}

fn is_within(pointer: &str, ancestor: &str) -> bool {
    pointer.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The local `$ref` targets in `schema`, without their `#`.
fn references<'v>(schema: &'v Value, targets: &mut HashSet<&'v str>) {
    match schema {
        Value::Array(elements) => elements.iter().for_each(|element| references(element, targets)),
        Value::Object(members) => {
            targets.extend(members.get("$ref").and_then(|target| target.as_str()?.strip_prefix('#')));
            members.values().for_each(|member| references(member, targets));
        }
        _ => {}
    }
}
