//! Gives a function its effects, from the tags on its parameters and from `effects.toml`.

use super::header::{Declaration, pattern};
use crate::{Effects, Function, Meaning, Type};
use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::HashMap;

/// The members of an [`Effects`], as text.
type Facts = Map<String, Value>;

#[derive(Deserialize)]
pub struct EffectTable {
    submissions: Facts,
    pub meanings: HashMap<String, Meaning>,
    functions: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    names: Vec<String>,
    #[serde(flatten)]
    facts: Facts,
}

/// The first of the names in `a|b` that is a parameter, or else null.
fn choose(names: &str, function: &Function) -> Value {
    names.split('|').find(|name| function.param(name).is_some()).into()
}

/// Leaves one name wherever there is a choice, and null in place of an empty one.
fn resolve(facts: &mut Facts, function: &Function) {
    for value in facts.values_mut() {
        match value {
            Value::Object(inner) => resolve(inner, function),
            Value::String(names) if names.is_empty() || names.contains('|') => *value = choose(names, function),
            _ => {}
        }
    }
}

/// Adds what the tags say, wherever the table is silent.
fn add_tags(facts: &mut Facts, function: &Function, declaration: &Declaration, classified: bool) {
    for (param, piece) in function.params.iter().zip(&declaration.pieces) {
        let (tags, is_handle) = (piece.tags(), param.ty.handle().is_some());
        let is_named = |key: &str| facts.get(key).is_some_and(|name| *name == *param.name);
        let is_node = param.ty.handle().is_some_and(|kind| kind.name == "command_buffer_command");
        // Headers before 2025.2 have no `[alloc]`, and later ones lack it in places.
        let is_new = (classified || tags.contains("[alloc]")) && !is_named("finds") && !is_named("signals") && !is_node;
        let effect = match param.ty {
            _ if param.out && is_handle && is_new => Some("creates"),
            Type::Handle(_) if tags.contains("[retain]") => Some("retains"),
            Type::Handle(_) if tags.contains("[release]") => Some("releases"),
            Type::Address if tags.contains("[release]") && classified => Some("frees"),
            _ => None,
        };
        if let Some(effect) = effect {
            facts.entry(effect).or_insert(param.name.as_str().into());
        }
        if is_handle && tags.contains("[in,out]") {
            facts.entry("reuses").or_insert(true.into());
        }
        let Some(bounds) = pattern!(r"\[bounds\((\w+),\s*(\w+)\)\]").captures(tags) else { continue };
        facts.entry("size").or_insert(choose(&bounds[2], function));
        for region in facts.values_mut().filter_map(Value::as_object_mut).filter(|fact| fact["at"] == *param.name) {
            region.entry("offset").or_insert(choose(&bounds[1], function));
        }
    }
}

impl EffectTable {
    pub fn built_in() -> Result<Self> {
        Ok(toml::from_str(include_str!("../../effects.toml"))?)
    }

    pub fn effects(&self, function: &Function, declaration: &Declaration) -> Result<Effects> {
        let mut entries = self.functions.iter().filter(|entry| entry.names.contains(&function.name));
        let entry = entries.next();
        ensure!(entries.next().is_none(), "it has two entries in effects.toml");
        let mut facts = entry.map(|entry| entry.facts.clone()).unwrap_or_default();
        resolve(&mut facts, function);
        if facts.contains_key("submits") {
            for (key, names) in &self.submissions {
                facts.entry(key).or_insert(choose(names.as_str().unwrap_or_default(), function));
            }
        }
        add_tags(&mut facts, function, declaration, entry.is_some());
        let known = serde_json::to_value(Effects::default())?;
        let misspelt: Vec<_> = facts.keys().filter(|key| known.get(key).is_none()).collect();
        ensure!(misspelt.is_empty(), "these are no effects: {misspelt:?}");
        let mut effects = Effects { classified: entry.is_some(), ..serde_json::from_value(facts.into())? };
        for param in effects.parameters() {
            ensure!(function.param(&param.name).is_some(), "its effects need a parameter `{}`", param.name);
        }
        Ok(effects)
    }
}
