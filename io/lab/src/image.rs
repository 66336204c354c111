//! Alicorn's image, as an OCI archive. It holds what `io/Containerfile` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::licenses::license_files;

/// The image's name within the archive.
pub(crate) const TAG: &str = env!("CARGO_PKG_VERSION");
const PROGRAM: &str = "alicorn";

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// Writes the image of `program` to `archive`, and returns its digest. Neither depends on the time or the user.
pub fn write_image(program: &Path, archive: &Path) -> Result<String> {
    let licenses = license_files()?.into_iter();
    let mut files =
        Files::from_iter(licenses.map(|(name, text)| (Path::new("licenses").join(name), text)));
    let contents =
        fs::read(program).with_context(|| format!("cannot read {}", program.display()))?;
    files.insert(PROGRAM.into(), contents);

    let mut layout = Files::new();
    let architecture = architecture()?;
    // Uncompressed, so that the digest does not depend on a compressor. Tools compress it when they push it.
    let (layer, layer_digest) = add_blob(&mut layout, "layer.v1.tar", tar(&files)?);
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {
            "User": "65532:65532",
            "Entrypoint": [format!("/{PROGRAM}")],
            "Cmd": ["--help"],
            "Labels": {
                "org.opencontainers.image.title": "Alicorn",
                "org.opencontainers.image.version": TAG,
            },
        },
        "rootfs": {"type": "layers", "diff_ids": [layer_digest]},
    });
    let (config, _) = add_blob(&mut layout, "config.v1+json", config.to_string().into());
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": config,
        "layers": [layer],
    });
    let (mut manifest, digest) =
        add_blob(&mut layout, "manifest.v1+json", manifest.to_string().into());
    let details = json!({
        "platform": {"architecture": architecture, "os": "linux"},
        "annotations": {
            "org.opencontainers.image.ref.name": TAG,
            // The chart's default.
            "io.containerd.image.name": format!("localhost/alicorn:{TAG}"),
        },
    });
    json_patch::merge(&mut manifest, &details);
    let index = json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.index.v1+json",
        "manifests": [manifest],
    });
    layout.insert("index.json".into(), index.to_string().into());
    layout.insert("oci-layout".into(), json!({"imageLayoutVersion": "1.0.0"}).to_string().into());
    fs::write(archive, tar(&layout)?)
        .with_context(|| format!("cannot write {}", archive.display()))?;
    Ok(digest)
}

/// Returns the blob's descriptor, and its digest.
fn add_blob(layout: &mut Files, kind: &str, bytes: Vec<u8>) -> (Value, String) {
    let sum =
        String::from_iter(digest(&SHA256, &bytes).as_ref().iter().map(|it| format!("{it:02x}")));
    let (media_type, digest) =
        (format!("application/vnd.oci.image.{kind}"), format!("sha256:{sum}"));
    let descriptor = json!({"mediaType": media_type, "digest": digest, "size": bytes.len()});
    layout.insert(Path::new("blobs/sha256").join(sum), bytes);
    (descriptor, digest)
}

/// In the order of the names, owned by root, and dated 1970.
fn tar(files: &Files) -> Result<Vec<u8>> {
    let paths = files.keys().flat_map(|file| file.ancestors()).filter(|path| *path != "");
    let mut archive = tar::Builder::new(Vec::new());
    for path in BTreeSet::from_iter(paths) {
        let (kind, mode, contents) = match files.get(path) {
            None => (EntryType::Directory, 0o755, &[][..]),
            Some(bytes) if path == PROGRAM => (EntryType::Regular, 0o755, bytes.as_slice()),
            Some(bytes) => (EntryType::Regular, 0o644, bytes.as_slice()),
        };
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, path, contents)?;
    }
    Ok(archive.into_inner()?)
}

/// Images use Go's names.
fn architecture() -> Result<&'static str> {
    Ok(match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "riscv64" | "s390x" => ARCH,
        _ => bail!("the lab does not know what images call {ARCH}"),
    })
}
