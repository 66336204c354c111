//! Finds the text of queues.yaml in YuniKorn's ConfigMaps, for the daemon and for `alicorn validate`.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use crate::ConfigMap;

/// For each key, the first map that has it wins.
pub const MAP_NAMES: [&str; 2] = ["yunikorn-configs", "yunikorn-defaults"];
/// Names the key that holds the queues, without its `.yaml`.
const POLICY_GROUP: &str = "service.policyGroup";
pub const TEXT_LIMIT: usize = 16 << 20;

/// The queue file that the maps select, and where it comes from.
#[derive(Debug, PartialEq)]
pub struct Selection {
    pub map_name: String,
    pub map_uid: String,
    pub key: String,
    pub text: Result<String, String>,
}

/// `maps` are in the order of [`MAP_NAMES`]. `None` means that none has a queue file.
pub fn select(maps: &[&ConfigMap]) -> Option<Selection> {
    let lookup = |key: &str| maps.iter().find_map(|map| Some((&map.metadata, value(map, key)?)));
    let group = lookup(POLICY_GROUP).and_then(|(map, group)| Some((map, group.ok()?)));
    let key = format!("{}.yaml", group.as_ref().map_or("queues", |(_, group)| group.trim()));
    // A mistyped group must not pass for a wish to have no quotas.
    let missing = || {
        (key != "queues.yaml")
            .then(|| Err(format!("{POLICY_GROUP} names it, and there is no such key")))
    };
    let (metadata, text) = lookup(&key).or_else(|| Some((group?.0, missing()?)))?;
    let map_name = metadata.name.clone().unwrap_or_default();
    Some(Selection { map_name, map_uid: metadata.uid.clone().unwrap_or_default(), key, text })
}

pub fn value(map: &ConfigMap, key: &str) -> Option<Result<String, String>> {
    let binary = |key: &str| Some(map.binary_data.as_ref()?.get(key)?.0.as_slice());
    let unpack = |packed| {
        read_text(MultiGzDecoder::new(packed))
            .map_err(|cause| format!("its .gz form cannot be unpacked: {cause}"))
    };
    // kubectl files whatever is not UTF-8 under `binaryData`. Passing over it would quietly lift every quota.
    binary(&format!("{key}.gz"))
        .map(unpack)
        .or_else(|| map.data.as_ref()?.get(key).cloned().map(Ok))
        .or_else(|| binary(key).map(read_text))
}

/// Takes UTF-8, and UTF-16 with a byte-order mark, which is what Windows PowerShell writes.
pub fn read_text(source: impl Read) -> Result<String, String> {
    read_text_within(source, TEXT_LIMIT)
}

pub(crate) fn read_text_within(source: impl Read, limit: usize) -> Result<String, String> {
    let mut bytes = Vec::new();
    let mut source = DecodeReaderBytes::new(source).take(limit as u64 + 1);
    if source.read_to_end(&mut bytes).map_err(|error| error.to_string())? > limit {
        return Err(format!("it holds more than {} MiB", limit >> 20));
    }
    String::from_utf8(bytes).map_err(|error| {
        let before = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        format!("line {} is not UTF-8", before.filter(|byte| **byte == b'\n').count() + 1)
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::config_map::Bytes;

    fn map(data: &[(&str, &str)], binary: &[(&str, &[u8])]) -> ConfigMap {
        let data = data.iter().map(|(key, text)| (key.to_string(), text.to_string()));
        let binary = binary.iter().map(|(key, bytes)| (key.to_string(), Bytes(bytes.to_vec())));
        let mut map = ConfigMap::default();
        (map.data, map.binary_data) = (Some(data.collect()), Some(binary.collect()));
        map
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn chosen(configs: ConfigMap) -> Result<String, String> {
        let defaults = map(&[("queues.yaml", "from defaults"), ("other.yaml", "other")], &[]);
        select(&[&configs, &defaults]).unwrap().text
    }

    #[test]
    fn configs_override_defaults_key_by_key() {
        let packed = gzip(b"packed");
        for (configs, expected) in [
            (map(&[], &[]), "from defaults"),
            (map(&[("log.level", "INFO")], &[]), "from defaults"),
            (map(&[("queues.yaml", "")], &[]), ""),
            (map(&[("queues.yaml", "plain")], &[("queues.yaml.gz", &packed)]), "packed"),
            (map(&[], &[("queues.yaml", b"\xff\xfeo\0k\0")]), "ok"),
            (map(&[(POLICY_GROUP, "other")], &[]), "other"),
        ] {
            assert_eq!(chosen(configs).unwrap(), expected);
        }
        assert_eq!(select(&[&map(&[], &[])]), None);
    }

    #[test]
    fn a_group_without_a_file_is_an_error() {
        let cause = chosen(map(&[(POLICY_GROUP, "typo")], &[])).unwrap_err();
        assert!(cause.contains(POLICY_GROUP), "{cause}");
        assert_eq!(select(&[&map(&[(POLICY_GROUP, "queues")], &[])]), None);
    }

    #[test]
    fn an_unreadable_file_is_an_error_and_not_a_reason_to_use_the_defaults() {
        let bomb = gzip(&vec![b' '; 1 << 20]).repeat(17);
        for (key, bytes, expected) in [
            ("queues.yaml.gz", &b"plain text"[..], "cannot be unpacked"),
            ("queues.yaml.gz", &bomb, "more than 16 MiB"),
            ("queues.yaml", b"caf\xe9", "not UTF-8"),
        ] {
            let cause = chosen(map(&[], &[(key, bytes)])).unwrap_err();
            assert!(cause.contains(expected), "{cause}");
        }
    }
}
