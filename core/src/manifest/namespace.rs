//! Namespaces, and the application tags that their annotations stand for.

use std::collections::BTreeMap;

use serde_json::json;

use super::json::{self, Map, Str};
use super::quantity::{model_name, parse_quantity};
use super::{Decoder, Unidentified, identifier, raw};
use crate::model::{Labels, Namespace, Text};

const DOMAIN: &str = "yunikorn.apache.org/";

/// A tag's value, if there is one to give, or what is wrong with its annotation.
type Tag = Result<Option<String>, String>;

impl Decoder {
    /// Needs the namespace's name. Whatever else cannot be read is left out, with a warning.
    pub fn namespace(&mut self, json: &str) -> Result<Namespace, Unidentified> {
        json::decode::<raw::Namespace<'_>, _>(json, |raw::Namespace { metadata }, fault| {
            let mut warnings = Vec::from_iter(fault);
            Ok(Namespace {
                name: self.names.share(identifier("name", &metadata.name)?).into(),
                labels: self.labels(&metadata.labels),
                application_tags: application_tags(&metadata.annotations, &mut warnings),
                warnings,
            })
        })
    }
}

fn application_tags(annotations: &Map<'_, Str<'_>>, warnings: &mut Vec<Text>) -> Labels {
    let given =
        |name: &str| annotations.get(format!("{DOMAIN}{name}").as_str()).and_then(Str::given);
    let read = |name, convert: fn(&str) -> Tag| (name, given(name).map_or(Ok(None), convert));
    let quota = match given("namespace.quota") {
        Some(_) => read("namespace.quota", resource_map),
        None => {
            let older = ["cpu", "memory"].into_iter();
            let older =
                older.filter_map(|name| Some((name, given(&format!("namespace.max.{name}"))?)));
            ("namespace.max.*", resources(older))
        }
    };
    let tags = [
        ("namespace.resourcequota", quota),
        ("namespace.resourceguaranteed", read("namespace.guaranteed", resource_map)),
        ("namespace.resourcemaxapps", read("namespace.maxApps", count)),
        ("namespace.parentqueue", read("parentqueue", |queue| Ok(Some(queue.into())))),
    ];
    let valid = tags.into_iter().filter_map(|(tag, (annotation, value))| match value {
        Ok(value) => Some((tag, value?)),
        Err(cause) => {
            warnings.push(Text::message(format_args!("{DOMAIN}{annotation} is ignored: {cause}")));
            None
        }
    });
    valid.collect()
}

fn resource_map(annotation: &str) -> Tag {
    let listed: raw::ResourceList<'_> = json::parse(annotation)?;
    resources(listed.iter().map(|(resource, quantity)| (&**resource, quantity.as_str())))
}

/// Writes the scheduler interface's `Resource` as JSON. One of nothing but zeros is not set.
fn resources<'a>(quantities: impl Iterator<Item = (&'a str, &'a str)>) -> Tag {
    let mut amounts = BTreeMap::new();
    for (resource, quantity) in quantities {
        let amount = parse_quantity(resource, quantity)
            .map_err(|error| format!("{resource} `{quantity}` {error}"))?;
        amounts.insert(model_name(resource), amount);
    }
    let is_set = amounts.values().any(|amount| *amount != 0);
    let values: BTreeMap<_, _> =
        amounts.into_iter().map(|(name, amount)| (name, json!({ "value": amount }))).collect();
    Ok(is_set.then(|| json!({ "resources": values }).to_string()))
}

fn count(annotation: &str) -> Tag {
    match annotation.trim().parse::<u64>() {
        Ok(count) => Ok(Some(count.to_string())),
        Err(_) => Err(format!("`{annotation}` is not a whole number, 0 or more")),
    }
}
