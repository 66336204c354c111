//! The parts of the lifecycle and of the engine own their state, and their imports run one way.
//!
//! With these rules held, the borrow checker sees to the rest: no part can change another.

#![cfg(test)]
#![expect(clippy::disallowed_types, clippy::disallowed_methods, reason = "it reads the source")]

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

/// Each folder's modules. One may import only those before it, and none may import the folder's own `mod.rs`.
const LAYERS: [(&str, &str); 2] = [
    ("lifecycle", "work pods cache claims gangs link removals view status wake"),
    (
        "engine",
        "config ledger victim_cost slice filters pending decision partition set_aside room dry_run actions history report",
    ),
];

struct Source {
    /// The module's path, such as `["engine", "ledger", "op"]`.
    module: Vec<String>,
    /// Without comments and tests.
    code: String,
}

impl Source {
    fn new(path: &str, text: &str) -> Self {
        let path = path.trim_end_matches(".rs").trim_end_matches("/mod");
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let text = text.replace("pub(in crate::engine)", "pub");
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        Self {
            module: path.split('/').map(Into::into).collect(),
            code: Vec::from_iter(code).join("\n"),
        }
    }

    fn find(&self, pattern: &str) -> Vec<String> {
        let pattern = Regex::new(&format!("(?m){pattern}")).unwrap();
        pattern.captures_iter(&self.code).map(|found| found[1].into()).collect()
    }

    /// The lines between the braces. A `Copy` type is plain data, and no part.
    fn fields_of(&self, name: &str) -> Option<String> {
        if !self.find(&format!(r"(Copy).*\n(?:#.*\n)*.*struct {name} ")).is_empty() {
            return None;
        }
        self.find(&format!(r"^(?:pub\S* )?struct {name} \{{\n([^}}]*)\}}")).pop()
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut paths: Vec<PathBuf> = LAYERS.iter().map(|(folder, _)| root.join(folder)).collect();
    let mut all = Vec::new();
    while let Some(path) = paths.pop() {
        if path.file_stem().unwrap() == "tests" {
        } else if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            all.push(Source::new(name, &fs::read_to_string(&path).unwrap()));
        }
    }
    assert!(all.len() > 50);
    all
}

fn impls_away_from_their_type(all: &[Source]) -> Vec<String> {
    let mut faults = Vec::new();
    for source in all.iter().filter(|it| it.module.get(1).is_none_or(|it| it != "config")) {
        let declared = source.find(r"^(?:pub\S* )?(?:struct|enum) (\w+)");
        let implemented = source.find(r"^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{");
        let strays = implemented.iter().filter(|name| !declared.contains(name));
        faults.extend(strays.map(|name| format!("{} implements {name}", source.module.join("::"))));
    }
    faults
}

/// A part is the type of a field of `Lifecycle` or `Engine`, or of a field of a part. A `Tracker` is only a set of
/// totals, which the ledger lends out to be read.
fn parts_with_public_fields(all: &[Source]) -> Vec<String> {
    let mut parts = vec![("lifecycle", "Lifecycle".to_string()), ("engine", "Engine".to_string())];
    let mut faults = Vec::new();
    while let Some((folder, name)) = parts.pop() {
        let files = all.iter().filter(|it| it.module[0] == folder);
        for fields in files.filter_map(|it| it.fields_of(&name)) {
            let fields = Source::new("", &fields);
            faults
                .extend(fields.find(r"^\s*pub\S* (\w+):").iter().map(|it| format!("{name}::{it}")));
            let types = fields.find(r": (\w+),$").into_iter().filter(|it| it != "Tracker");
            parts.extend(types.map(|part| (folder, part)));
        }
    }
    faults
}

fn imports_the_wrong_way(all: &[Source]) -> Vec<String> {
    let mut faults = Vec::new();
    for source @ Source { module, .. } in all.iter().filter(|it| it.module.len() > 1) {
        let (_, layers) = LAYERS.iter().find(|(folder, _)| *folder == module[0]).unwrap();
        let allowed = Vec::from_iter(layers.split(' ').take_while(|layer| *layer != module[1]));
        assert!(allowed.len() < layers.split(' ').count(), "{} has no place in LAYERS", module[1]);
        for path in source.find(r"\b((?:crate|super)::[\w:]*)") {
            let ups = path.split("::").take_while(|part| *part == "super").count();
            let base = if ups == 0 { &[] } else { &module[..module.len() - ups] };
            let base = base.iter().map(String::as_str);
            let is_allowed = match base.chain(path.split("::").skip(ups.max(1))).collect::<Vec<_>>()
                [..]
            {
                [folder, layer, ..] if folder == module[0] => {
                    layer == module[1] || allowed.contains(&layer)
                }
                [other, ..] => !["lifecycle", "engine", "scheduler", "invariants"].contains(&other),
                [] => false,
            };
            faults.extend((!is_allowed).then(|| format!("{} uses {path}", module.join("::"))));
        }
    }
    faults
}

#[test]
fn each_type_is_implemented_in_one_file() {
    assert_eq!(impls_away_from_their_type(&sources()), [""; 0]);
}

#[test]
fn parts_have_private_fields() {
    assert_eq!(parts_with_public_fields(&sources()), [""; 0]);
}

#[test]
fn imports_run_one_way() {
    assert_eq!(imports_the_wrong_way(&sources()), [""; 0]);
}

#[test]
fn each_rule_notices_a_breach() {
    let all = [
        Source::new("engine/mod.rs", "pub struct Engine {\n    ledger: Ledger,\n}\nimpl Engine {"),
        Source::new(
            "engine/ledger/mod.rs",
            "use super::pending::A;\npub struct Ledger {\n    pub now: u64,\n}",
        ),
        Source::new(
            "engine/actions/place.rs",
            "use crate::engine::{Engine, ledger};\nuse crate::lifecycle::B;\nimpl Engine {",
        ),
    ];
    assert_eq!(impls_away_from_their_type(&all), ["engine::actions::place implements Engine"]);
    assert_eq!(parts_with_public_fields(&all), ["Ledger::now"]);
    assert_eq!(
        imports_the_wrong_way(&all),
        [
            "engine::ledger uses super::pending::A",
            "engine::actions::place uses crate::engine::",
            "engine::actions::place uses crate::lifecycle::B"
        ]
    );
}
