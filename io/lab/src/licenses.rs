//! What is linked into the program, and the texts of its licences.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::output_of;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// How the names of a crate's licence files begin, in upper case.
const STEMS: [&str; 6] = ["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE", "UNLICENSE"];
/// The C library's notices and its licence, where Debian and Fedora keep them.
const GLIBC: [[&str; 2]; 2] = [
    ["/usr/share/doc/libc6/copyright", "/usr/share/common-licenses/LGPL-2.1"],
    ["/usr/share/licenses/glibc/LICENSES", "/usr/share/licenses/glibc/COPYING.LIB"],
];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    manifest_path: PathBuf,
}

/// The contents of `LICENSE`, of `DEPENDENCIES` and of the files below `third-party`, by path.
pub fn license_files() -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let sysroot = output_of(Command::new("rustc").arg("--print=sysroot").current_dir(ROOT))?;
    let rust = Path::new(sysroot.trim()).join("share/doc/rust");
    let glibc = GLIBC.iter().find(|files| files.iter().all(|file| Path::new(file).exists()));
    let glibc = glibc.with_context(|| format!("glibc's licence is in none of {GLIBC:?}"))?;

    let mut list =
        "Rust's standard library: MIT OR Apache-2.0\nGNU C Library: LGPL-2.1-or-later\n".to_owned();
    let mut sources = BTreeMap::from([("LICENSE".into(), Path::new(ROOT).join("LICENSE"))]);
    let mut add = |part: &str, name: &Path, source: PathBuf| {
        sources.insert(Path::new("third-party").join(part).join(name), source);
    };
    for name in ["COPYRIGHT-library.html", "licenses/Apache-2.0.txt", "licenses/MIT.txt"] {
        add("rust", name.as_ref(), rust.join(name));
    }
    for (name, source) in ["COPYRIGHT", "LICENSE"].iter().zip(glibc) {
        add("glibc", name.as_ref(), source.into());
    }
    for Package { name, version, license, manifest_path } in linked_crates()? {
        let license = license.with_context(|| format!("{name} names no licence"))?;
        list += &format!("{name} v{version}: {license}\n");
        let (part, directory) = (format!("{name}-{version}"), manifest_path.with_file_name(""));
        let files = license_files_in(&directory)?;
        if files.is_empty() {
            // Some authors leave the text out of the package. The standard one then stands for it.
            let names = license.split([' ', '/', '(', ')']).map(|id| format!("{id}.txt"));
            let texts = Vec::from_iter(names.filter(|it| rust.join("licenses").join(it).exists()));
            texts.first().with_context(|| format!("there is no text of {license} for {name}"))?;
            for text in texts {
                add(&part, text.as_ref(), rust.join("licenses").join(&text));
            }
        }
        for file in files {
            add(&part, file.strip_prefix(&directory)?, file.clone());
        }
    }
    let read = |(name, source): (PathBuf, PathBuf)| {
        Ok((name, fs::read(&source).with_context(|| format!("cannot read {}", source.display()))?))
    };
    sources.into_iter().map(read).chain([Ok(("DEPENDENCIES".into(), list.into()))]).collect()
}

/// By name and version.
fn linked_crates() -> Result<Vec<Package>> {
    let cargo = |arguments: &[&str]| {
        output_of(Command::new(env!("CARGO")).args(arguments).arg("--locked").current_dir(ROOT))
    };
    // `cargo metadata` knows where each package is, but not which the program alone needs.
    let tree =
        cargo(&["tree", "--package=alicorn", "--edges=normal,no-proc-macro", "--prefix=none"])?;
    let lines = tree.lines().filter(|line| !line.starts_with("alicorn"));
    let linked = BTreeSet::from_iter(lines.map(|line| line.trim_end_matches(" (*)")));
    let metadata = cargo(&["metadata", "--format-version=1", "--filter-platform=host-tuple"])?;
    let Metadata { packages } = serde_json::from_str(&metadata)?;
    let mut known = BTreeMap::from_iter(
        packages.into_iter().map(|it| (format!("{} v{}", it.name, it.version), it)),
    );
    let find = |line| known.remove(line).with_context(|| format!("cargo does not describe {line}"));
    linked.into_iter().map(find).collect()
}

/// At any depth, since a crate may hold the source of a C library.
fn license_files_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.file_type()?.is_dir() {
            files.extend(license_files_in(&entry.path())?);
        } else if STEMS.iter().any(|stem| name.starts_with(stem)) && !name.ends_with(".RS") {
            files.push(entry.path());
        }
    }
    Ok(files)
}
