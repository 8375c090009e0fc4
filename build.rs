//! Builds the library that CUDA's driver loads into a traced program. The program embeds it.

use std::env;
use std::path::PathBuf;

const SOURCE: &str = "src/target/command/tracer.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("tracer.so");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system != "linux") {
        return std::fs::write(library, []).expect("the build folder is writable");
    }
    let mut compiler = cc::Build::new().debug(false).opt_level(2).get_compiler().to_command();
    compiler
        .args(["-shared", "-fPIC", SOURCE, "-ldl", "-pthread", "-Wl,-z,nodelete", "-o"])
        .arg(library);
    assert!(compiler.status().expect("a C compiler is installed").success(), "{SOURCE} failed");
}
