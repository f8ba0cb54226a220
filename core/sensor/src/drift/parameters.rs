//! Which parameters a tool has, wherever its schema puts them.
//!
//! A parameter is known by the property names that lead to it, so wrapping it in `anyOf` does not make it
//! new. References are not resolved, which could take exponential time: one that moves into or out of
//! `$defs` is recognised by its name.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use crate::{
    Item, ItemKind,
    pointer::Path,
    position::{Position, is_input_schema},
};

/// The properties above a place in an input schema.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Lineage {
    names: u64,
    in_defs: bool,
}

impl Lineage {
    pub fn below(self, position: Position, key: &str) -> Self {
        if !matches!(position, Position::Properties | Position::Definitions) {
            return self;
        }
        let mut hasher = DefaultHasher::new();
        (self.names, position == Position::Definitions, key).hash(&mut hasher);
        Self { names: hasher.finish(), in_defs: self.in_defs || position == Position::Definitions }
    }
}

pub(super) struct Parameter<'a, 'p> {
    pub name: &'a str,
    pub lineage: Lineage,
    pub required: bool,
    pub path: &'p Path<'p>,
}

pub(super) fn is_required(schema: &Value) -> impl Fn(&str) -> bool {
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    let names: HashSet<&str> = required.filter_map(Value::as_str).collect();
    move |name| names.contains(name)
}

/// Visits every parameter at or below `value`.
pub(super) fn visit<'a>(
    value: &'a Value,
    position: Position,
    lineage: Lineage,
    path: &Path<'_>,
    found: &mut dyn FnMut(Parameter<'a, '_>),
) {
    match value {
        Value::Array(elements) if position == Position::Schema => {
            for (index, element) in elements.iter().enumerate() {
                visit(element, position, lineage, &path.index(index), found);
            }
        }
        Value::Object(members) if position != Position::Data => {
            for (key, member) in members {
                let path = path.key(key);
                if let (Position::Properties, Value::Object(properties)) = (position.member(key), member) {
                    let required = is_required(value);
                    for name in properties.keys() {
                        found(Parameter { name, lineage, required: required(name), path: &path.key(name) });
                    }
                }
                visit(member, position.member(key), lineage.below(position, key), &path, found);
            }
        }
        _ => {}
    }
}

fn visit_tool<'a>(tool: &'a Value, found: &mut dyn FnMut(Parameter<'a, '_>)) {
    for (key, schema) in tool.as_object().into_iter().flatten().filter(|(key, _)| is_input_schema(key)) {
        visit(schema, Position::Schema, Lineage::default(), &Path::Root.key(key), found);
    }
}

/// The parameters that one tool has and another lacks.
pub(super) struct Exclusive<'a>(HashSet<(Lineage, &'a str)>);

impl<'a> Exclusive<'a> {
    /// Those only in `old`, and those only in `new`.
    pub fn between(old: &'a Value, new: &'a Value) -> (Self, Self) {
        let [old, new] = [old, new].map(|tool| {
            let mut all = HashSet::new();
            visit_tool(tool, &mut |parameter| _ = all.insert((parameter.lineage, parameter.name)));
            all
        });
        let (gone, come): (Vec<_>, Vec<_>) = (old.difference(&new).collect(), new.difference(&old).collect());
        (Self::unmoved(&gone, &come), Self::unmoved(&come, &gone))
    }

    fn unmoved(these: &[&(Lineage, &'a str)], others: &[&(Lineage, &'a str)]) -> Self {
        let others: HashSet<_> = others.iter().map(|(lineage, name)| (lineage.in_defs, *name)).collect();
        let moved = |(lineage, name): &(Lineage, &str)| {
            others.contains(&(true, name)) || lineage.in_defs && others.contains(&(false, name))
        };
        Self(these.iter().map(|parameter| **parameter).filter(|parameter| !moved(parameter)).collect())
    }

    pub fn contains(&self, lineage: Lineage, name: &str) -> bool {
        self.0.contains(&(lineage, name))
    }
}

/// Calls `found` with the name and place of each parameter of the tool `new` that `old` lacks.
pub(crate) fn each_new_parameter(old: Option<&Item>, new: &Item, found: &mut dyn FnMut(&str, &Path<'_>)) {
    if new.key.kind != ItemKind::Tool {
        return;
    }
    let (_, added) = Exclusive::between(old.map_or(&Value::Null, Item::definition), new.definition());
    visit_tool(new.definition(), &mut |parameter| {
        if added.contains(parameter.lineage, parameter.name) {
            found(parameter.name, parameter.path);
        }
    });
}
