//! ConfigMaps as people keep them in files: alone, among other objects, in a list, or only their `data`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::{MessageFormatter, Spanned, UserMessageFormatter};

use crate::ConfigMap;
use crate::config_map::Bytes;
use crate::queue_file::{self, MAP_NAMES, Selection};

/// What all aliases of a manifest may stand for. Its queue file is one text, and has limits of its own.
const MAX_REPEATED: usize = 50_000;

/// How the lines of a queue file relate to those of the user's file.
pub(super) enum Lines {
    /// They are the same, after this many others.
    After(u64),
    /// It is packed, quoted or folded under this key.
    Within(String),
}

type Entries = BTreeMap<String, Spanned<Option<String>>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Object {
    kind: Option<String>,
    metadata: Option<Metadata>,
    data: Option<Entries>,
    binary_data: Option<Entries>,
    items: Option<Vec<Object>>,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
}

/// `None` if the file is no manifest, and so is to be read as a queue file itself.
pub(super) fn queue_file(file: &str) -> Result<Option<(String, Lines)>, String> {
    let Some(mut objects) = config_maps(file)? else { return Ok(None) };
    // A map of another name counts only where neither of YuniKorn's has the key.
    objects
        .sort_by_key(|map| MAP_NAMES.iter().take_while(|name| Some(**name) != map.name()).count());
    let maps = objects.iter().map(Object::to_config_map).collect::<Result<Vec<_>, _>>()?;
    let Selection { key, text, .. } = queue_file::select(&Vec::from_iter(&maps))
        .ok_or("no ConfigMap in it has the key `queues.yaml` or `queues.yaml.gz`")?;
    let text = text.map_err(|cause| format!("{key}: {cause}"))?;
    let mut entries = objects.iter().filter_map(|map| map.data.as_ref()?.get(&key));
    let entry = entries.find(|entry| entry.value.as_ref() == Some(&text));
    let offset = entry.and_then(|entry| offset(&text, file, entry.defined.line()));
    Ok(Some((text, offset.map_or(Lines::Within(key), Lines::After))))
}

fn config_maps(file: &str) -> Result<Option<Vec<Object>>, String> {
    // What cannot be read this far gets its message from the reader of queue files.
    let outlines = documents::<BTreeMap<String, IgnoredAny>>(file).unwrap_or_default();
    let has = |is_wanted: fn(&str) -> bool| {
        outlines.iter().flat_map(BTreeMap::keys).any(|key| is_wanted(key))
    };
    if has(|key| key == "partitions") {
        Ok(None)
    } else if has(|key| matches!(key, "kind" | "data" | "binaryData")) {
        let mut objects = documents::<Object>(file)?;
        let items = objects.iter_mut().flat_map(|list| list.items.take().unwrap_or_default());
        let items = Vec::from_iter(items);
        objects.extend(items);
        objects.retain(|object| object.kind.as_ref().is_none_or(|kind| kind == "ConfigMap"));
        Ok(Some(objects))
    } else if has(|key| key.ends_with(".yaml") || key.ends_with(".yaml.gz")) {
        let entries = documents::<Entries>(file)?.into_iter().flatten();
        let (packed, plain) = entries.partition(|(key, _)| key.ends_with(".gz"));
        Ok(Some(vec![Object { data: Some(plain), binary_data: Some(packed), ..Object::default() }]))
    } else {
        Ok(None)
    }
}

fn documents<T: DeserializeOwned>(file: &str) -> Result<Vec<T>, String> {
    let options = serde_saphyr::options! {
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_REPEATED },
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(file, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        format!("line {line}: {}", UserMessageFormatter.format_message(&error))
    })
}

impl Object {
    fn name(&self) -> Option<&str> {
        self.metadata.as_ref()?.name.as_deref()
    }

    fn to_config_map(&self) -> Result<ConfigMap, String> {
        let plain = self.data.iter().flatten();
        let plain =
            plain.map(|(key, entry)| (key.clone(), entry.value.clone().unwrap_or_default()));
        let binary = self.binary_data.iter().flatten().map(|(key, entry)| {
            // The API server, too, takes the line breaks that `base64` puts in.
            let digits = entry.value.as_deref().unwrap_or_default().replace(['\r', '\n'], "");
            let line = entry.referenced.line();
            match Bytes::try_from(Some(digits)) {
                Ok(bytes) => Ok((key.clone(), bytes)),
                Err(why) => Err(format!("line {line}: `{key}` is not base64: {why}")),
            }
        });
        let mut map = ConfigMap::default();
        map.metadata.name = self.name().map(Into::into);
        map.data = Some(plain.collect());
        map.binary_data = Some(binary.collect::<Result<_, _>>()?);
        Ok(map)
    }
}

/// How many lines of `file` precede `text`, if it stands there line for line, from about the line `near`.
fn offset(text: &str, file: &str, near: u64) -> Option<u64> {
    let near = usize::try_from(near).ok()?;
    let blank = text.lines().take_while(|line| line.trim().is_empty()).count();
    let stands_after = |offset: &usize| {
        let mut lines = file.lines().skip(*offset).map(str::trim);
        text.lines().all(|line| lines.next() == Some(line.trim()))
    };
    let candidates = [near.checked_sub(blank + 1), near.checked_sub(1), Some(near)];
    candidates.into_iter().flatten().find(stands_after).map(|offset| offset as u64)
}
