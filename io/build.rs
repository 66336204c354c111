//! Generates the gRPC code. protox reads the .proto files, so `protoc` is not needed.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    // The comments go into the descriptors, for reflection to show.
    compiler.include_source_info(true).open_files(["si.proto", "alicorn.proto"])?;
    let descriptors = PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin");
    fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure()
        .btree_map(".")
        .build_transport(false)
        .codec_path("super::Codec")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
