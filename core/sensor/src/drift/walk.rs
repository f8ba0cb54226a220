//! Walks two canonical definitions side by side.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    mem::{Discriminant, discriminant},
};

use serde_json::{Map, Value};

use super::{
    Change, Direction, Drift, Meaning,
    parameters::{self, Exclusive, Lineage, is_required},
};
use crate::{
    ItemKind,
    pointer::Path,
    position::{Position, hint_default, is_input_schema},
    text::label,
};

/// Nobody reads more, and the whole definitions are stored anyway.
const MAX_CHANGES_PER_MEANING: usize = 200;

pub(super) fn compare(kind: ItemKind, old: &Value, new: &Value) -> Drift {
    let (removed, added) = Exclusive::between(old, new);
    let mut walk = Walk { removed, added, drift: Drift::default(), counts: HashMap::new() };
    let root = Place {
        position: Position::Definition(kind),
        parent: Position::Data,
        key: "",
        region: Region::Outside,
        lineage: Lineage::default(),
        path: Path::Root,
    };
    walk.values(&root, Some(old), Some(new));
    walk.drift
}

#[derive(Clone, Copy, PartialEq)]
enum Region {
    Outside,
    Annotations,
    InputSchema,
    OutputSchema,
}

struct Place<'p> {
    position: Position,
    parent: Position,
    key: &'p str,
    region: Region,
    lineage: Lineage,
    path: Path<'p>,
}

impl<'p> Place<'p> {
    fn member(&'p self, key: &'p str) -> Self {
        let position = self.position.member(key);
        let region = match (self.position, position) {
            (Position::Definition(_), Position::Annotations) => Region::Annotations,
            (Position::Definition(_), Position::Schema) if is_input_schema(key) => Region::InputSchema,
            (Position::Definition(_), Position::Schema) => Region::OutputSchema,
            _ => self.region,
        };
        let lineage = self.lineage.below(self.position, key);
        Self { position, parent: self.position, key, region, lineage, path: self.path.key(key) }
    }

    fn element(&'p self, index: usize) -> Self {
        let position = self.position.element();
        Self { position, parent: Position::Data, key: "", path: self.path.index(index), ..*self }
    }
}

struct Walk<'a> {
    removed: Exclusive<'a>,
    added: Exclusive<'a>,
    drift: Drift,
    counts: HashMap<Discriminant<Meaning>, usize>,
}

impl Walk<'_> {
    fn values(&mut self, place: &Place<'_>, old: Option<&Value>, new: Option<&Value>) {
        if old == new {
            return;
        }
        let reported = self.reported();
        self.parts(place, old, new);
        // Whatever the finer comparisons make of it, a difference is never left out of the diff.
        if self.reported() == reported {
            let default = hint_default(place.key).filter(|_| place.parent == Position::Annotations);
            let (old, new) = (old.or(default.as_ref()), new.or(default.as_ref()));
            self.report(meaning(place, old, new), &place.path, old, new);
            self.parameters_within(place, old, new);
        }
    }

    fn parts(&mut self, place: &Place<'_>, old: Option<&Value>, new: Option<&Value>) {
        // These containers mean the same empty as absent, and their members mean something one by one.
        let opens = |position| {
            matches!(position, Position::Annotations | Position::Arguments | Position::Definitions)
        };
        let empty = match old.or(new) {
            Some(Value::Object(_)) if opens(place.position) => Some(Value::Object(Map::new())),
            Some(Value::Array(_)) if opens(place.position) => Some(Value::Array(Vec::new())),
            _ => None,
        };
        let is_whole = place.parent == Position::Schema && matches!(place.key, "enum" | "type" | "default");
        match (old.or(empty.as_ref()), new.or(empty.as_ref())) {
            _ if is_whole => {}
            (Some(old @ Value::Object(_)), Some(new @ Value::Object(_))) => self.objects(place, old, new),
            (Some(Value::Array(old)), Some(Value::Array(new))) => {
                match (place.position, arguments_by_name(old), arguments_by_name(new)) {
                    (Position::Arguments, Some(old), Some(new)) => self.arguments(place, &old, &new),
                    _ => self.arrays(place, old, new),
                }
            }
            _ => {}
        }
    }

    fn objects(&mut self, place: &Place<'_>, old: &Value, new: &Value) {
        for key in keys(old, new) {
            let member = place.member(key);
            let explained = place.position == Position::Schema
                && match key {
                    "properties" => self.properties(&member, old, new),
                    "required" => self.required(&member, old, new),
                    _ => false,
                };
            if !explained {
                self.values(&member, old.get(key), new.get(key));
            }
        }
    }

    /// Compares the `properties` of two schemas, and says whether that explains their difference.
    fn properties(&mut self, place: &Place<'_>, old_schema: &Value, new_schema: &Value) -> bool {
        let empty = Value::Object(Map::new());
        let [old, new] = [old_schema, new_schema].map(|schema| schema.get("properties").unwrap_or(&empty));
        if old == new || !old.is_object() || !new.is_object() {
            return false;
        }
        let is_input = place.region == Region::InputSchema;
        let required = is_required(new_schema);
        for name in keys(old, new) {
            let property = place.member(name);
            let (before, after) = (old.get(name), new.get(name));
            let meaning = match (before, after) {
                (None, _) if is_input && self.added.contains(place.lineage, name) => {
                    Meaning::ParamAdded { name: label(name), required: required(name) }
                }
                (_, None) if is_input && self.removed.contains(place.lineage, name) => {
                    Meaning::ParamRemoved(label(name))
                }
                _ => {
                    self.values(&property, before, after);
                    continue;
                }
            };
            self.report(meaning, &property.path, before, after);
            self.parameters_within(&property, before, after);
        }
        true
    }

    /// Like [`Self::properties`]. The entry of a property that came or went belongs to that change.
    fn required(&mut self, place: &Place<'_>, old_schema: &Value, new_schema: &Value) -> bool {
        let (Some(old), Some(new)) = (required_names(old_schema), required_names(new_schema)) else {
            return false;
        };
        let has =
            |schema: &Value, name: &str| schema.get("properties").is_some_and(|all| all.get(name).is_some());
        for name in new.difference(&old).filter(|name| has(old_schema, name) || !has(new_schema, name)) {
            self.report(Meaning::NowRequired(label(name)), &place.path, None, Some(&Value::from(*name)));
        }
        for name in old.difference(&new).filter(|name| has(new_schema, name) || !has(old_schema, name)) {
            self.report(Meaning::NoLongerRequired(label(name)), &place.path, Some(&Value::from(*name)), None);
        }
        old != new
    }

    /// Lines the arrays up at both ends, so that one inserted element is one change.
    fn arrays(&mut self, place: &Place<'_>, old: &[Value], new: &[Value]) {
        let same_tail = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
        let [old, new] = [old, new].map(|all| all.get(..all.len() - same_tail).unwrap_or_default());
        for index in 0..old.len().max(new.len()) {
            self.values(&place.element(index), old.get(index), new.get(index));
        }
    }

    fn arguments(&mut self, place: &Place<'_>, old: &Arguments<'_>, new: &Arguments<'_>) {
        for (name, (index, before)) in old.iter().filter(|(name, _)| !new.contains_key(*name)) {
            self.report(Meaning::ParamRemoved(label(name)), &place.path.index(*index), Some(before), None);
        }
        for (name, (index, after)) in new {
            match old.get(name) {
                Some((_, before)) => self.values(&place.element(*index), Some(before), Some(after)),
                None => {
                    let required = after.get("required").is_some_and(|flag| flag == true);
                    let meaning = Meaning::ParamAdded { name: label(name), required };
                    self.report(meaning, &place.path.index(*index), None, Some(after));
                }
            }
        }
    }

    /// Names the parameters inside values that were reported whole.
    fn parameters_within(&mut self, place: &Place<'_>, old: Option<&Value>, new: Option<&Value>) {
        for (value, is_new) in [(old, false), (new, true)] {
            let Some(value) = value.filter(|_| place.region == Region::InputSchema) else { continue };
            parameters::visit(value, place.position, place.lineage, &place.path, &mut |found| {
                let exclusive = if is_new { &self.added } else { &self.removed };
                if exclusive.contains(found.lineage, found.name) {
                    let name = label(found.name);
                    let meaning = match is_new {
                        true => Meaning::ParamAdded { name, required: found.required },
                        false => Meaning::ParamRemoved(name),
                    };
                    self.report(meaning, found.path, None, None);
                }
            });
        }
    }

    fn report(&mut self, meaning: Meaning, path: &Path<'_>, before: Option<&Value>, after: Option<&Value>) {
        let count = self.counts.entry(discriminant(&meaning)).or_default();
        *count += 1;
        if *count > MAX_CHANGES_PER_MEANING {
            self.drift.omitted += 1;
            return;
        }
        let (pointer, whole) = path.render();
        self.drift.approximate |= !whole;
        self.drift.changes.push(Change { meaning, pointer, before: before.cloned(), after: after.cloned() });
    }

    fn reported(&self) -> usize {
        self.drift.changes.len() + self.drift.omitted
    }
}

fn keys<'v>(old: &'v Value, new: &'v Value) -> BTreeSet<&'v str> {
    [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).map(String::as_str).collect()
}

fn required_names(schema: &Value) -> Option<BTreeSet<&str>> {
    match schema.get("required") {
        None => Some(BTreeSet::new()),
        Some(names) => names.as_array()?.iter().map(Value::as_str).collect(),
    }
}

type Arguments<'v> = BTreeMap<&'v str, (usize, &'v Value)>;

/// `None` unless every argument has a name of its own.
fn arguments_by_name(arguments: &[Value]) -> Option<Arguments<'_>> {
    let named =
        arguments.iter().enumerate().map(|(index, it)| Some((it.get("name")?.as_str()?, (index, it))));
    named.collect::<Option<Arguments<'_>>>().filter(|by_name| by_name.len() == arguments.len())
}

fn meaning(place: &Place<'_>, old: Option<&Value>, new: Option<&Value>) -> Meaning {
    let is_text = [old, new].into_iter().flatten().all(Value::is_string);
    match (place.parent, place.key) {
        _ if place.region == Region::Annotations => Meaning::Annotation,
        (Position::Schema, "type") => {
            Meaning::Type(direction(old, new, |name| (name == "integer").then_some("number")))
        }
        (Position::Schema, "enum") => Meaning::Enum(direction(old, new, |_| None)),
        (Position::Schema, "default") => match (old, new) {
            (Some(Value::Bool(_)), Some(Value::Bool(_))) => Meaning::DefaultFlipped,
            _ => Meaning::DefaultChanged,
        },
        (Position::Definition(_) | Position::Schema | Position::Argument, "description") if is_text => {
            Meaning::Description
        }
        (Position::Schema, "title") if is_text => Meaning::Text,
        _ if place.region != Region::Outside || place.parent == Position::Argument && !is_text => {
            Meaning::Schema
        }
        _ if is_text => Meaning::Text,
        _ => Meaning::Field,
    }
}

/// A missing constraint allows everything. `wider` names a value that includes the given one.
fn direction(
    old: Option<&Value>,
    new: Option<&Value>,
    wider: fn(&Value) -> Option<&'static str>,
) -> Direction {
    fn set(value: &Value) -> HashSet<&Value> {
        value.as_array().map_or_else(|| HashSet::from([value]), |all| all.iter().collect())
    }
    let within = |inner: Option<&Value>, outer: Option<&Value>| match (inner, outer.map(set)) {
        (_, None) => true,
        (None, Some(_)) => false,
        (Some(inner), Some(outer)) => set(inner).into_iter().all(|value| {
            outer.contains(value) || wider(value).is_some_and(|name| outer.contains(&Value::from(name)))
        }),
    };
    match (within(old, new), within(new, old)) {
        (true, false) => Direction::Widened,
        (false, true) => Direction::Narrowed,
        _ => Direction::Changed,
    }
}
