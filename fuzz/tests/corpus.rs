//! Replays the committed corpus, which includes each input that ever failed a parser's target.

#![cfg(test)]

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

fn replay(target: &str, check: fn(&[u8])) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    let mut paths: Vec<_> = fs::read_dir(corpus).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!paths.is_empty());
    paths.retain(|path| catch_unwind(|| check(&fs::read(path).unwrap())).is_err());
    assert!(paths.is_empty(), "these inputs fail: {paths:#?}");
}

#[test]
fn the_history_corpus_passes() {
    replay("history", alicorn_fuzz::history);
}

#[test]
fn the_manifest_corpus_passes() {
    replay("manifest", alicorn_fuzz::manifest);
}

#[test]
fn the_text_corpus_passes() {
    replay("text", alicorn_fuzz::text);
}
