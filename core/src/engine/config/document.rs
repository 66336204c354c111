//! A valid file as plain data, for the REST API to show.

use serde_json::{Map, Value as Json};

use super::findings::Findings;
use super::node::{Node, Value};
use super::{queues, values, yaml};

/// What an empty file stands for.
const DEFAULT: &str = "partitions: [{placementrules: [{name: tag, value: namespace, create: true}], \
    queues: [{name: root, submitacl: '*'}]}]";

/// Aliases are expanded, each value has its type, and the names and the root that a file may leave out are put in.
pub(super) fn document(text: &str, spell: fn(&str) -> &str) -> Json {
    let read = |text| yaml::read(text, &mut Findings::default());
    let mut file = Some(read(text)).filter(|file| !file.is_null()).unwrap_or_else(|| read(DEFAULT));
    if let Value::Mapping(entries) = &mut file.value {
        entries.retain(|entry| entry.key != "checksum");
        for entry in entries {
            if let Value::List(partitions) = &mut entry.value {
                partitions.iter_mut().for_each(complete_partition);
            }
        }
    }
    render(&file, spell)
}

fn complete_partition(partition: &mut Node) {
    let node = |key: &str, value| Node { key: key.into(), line: 1, value };
    let is_nameless = partition.peek("name").is_blank();
    let Value::Mapping(entries) = &mut partition.value else { return };
    if is_nameless {
        entries.retain(|entry| entry.key != "name");
        entries.push(node("name", Value::Scalar("default".into())));
    }
    let Some(top) = entries.iter_mut().find(|entry| entry.key == "queues") else { return };
    if !matches!(&top.value, Value::List(listed) if queues::lone_root(listed).is_some()) {
        let root = vec![node("name", Value::Scalar(queues::ROOT.into())), std::mem::take(top)];
        *top = node("queues", Value::List(vec![node("", Value::Mapping(root))]));
    }
}

fn render(node: &Node, spell: fn(&str) -> &str) -> Json {
    let ignored = &mut Findings::default();
    let entries = |entries: &[Node], each: &mut dyn FnMut(&Node) -> Json| {
        Map::from_iter(entries.iter().map(|entry| (entry.key.clone(), each(entry)))).into()
    };
    match (&node.value, node.key.as_str()) {
        (Value::Null, _) => Json::Null,
        (Value::Scalar(_), "maxapplications") => values::count(node, ignored).into(),
        (Value::Scalar(_), "parent" | "create" | "enabled" | "quotapreemptionenabled") => {
            values::switch(node, ignored).into()
        }
        (Value::Scalar(text), _) => text.as_str().into(),
        (Value::List(items), _) => items.iter().map(|item| render(item, spell)).collect(),
        (Value::Mapping(free), "properties" | "max" | "guaranteed" | "maxresources") => {
            entries(free, &mut |entry| entry.text(ignored).into())
        }
        (Value::Mapping(free), "resourceweights") => {
            entries(free, &mut |entry| values::weight(entry, ignored).into())
        }
        (Value::Mapping(fields), _) => {
            let set = fields.iter().filter(|field| !field.is_null());
            set.map(|field| (spell(&field.key), render(field, spell))).collect()
        }
    }
}
