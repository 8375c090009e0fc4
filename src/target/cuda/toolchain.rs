//! What NVIDIA's compilers say of a kernel, with no card.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::catalogue::SUITE;
use super::nvrtc::{Nvrtc, Source};
use super::suite;
use crate::signal::{Error, OnFile, Result, nearest};
use crate::target::libraries::cuda_roots;

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub registers: u32,
    pub shared_bytes: u32,
}

/// A built-in kernel's PTX, and its entry.
pub fn suite_kernel(name: &str, architecture: u32) -> Result<(String, String)> {
    if name.is_empty() {
        return Err(Error::input(
            "the suite has many kernels",
            "name one with --kernel; `wattbench suite` lists them",
        ));
    }
    let entry = SUITE
        .iter()
        .find(|it| it.name == name && it.architecture() <= architecture)
        .ok_or_else(|| {
            let hint = nearest(name, SUITE.iter().map(|it| it.name)).unwrap_or_default();
            Error::input(
                format!("sm_{architecture} has no built-in kernel `{name}`"),
                format!("did you mean --kernel {hint}? `wattbench suite` lists them"),
            )
        })?;
    Ok((suite::ptx(entry.on(architecture).architecture()).to_owned(), entry.name.replace('-', "_")))
}

/// A kernel's PTX, and its entry. The source's own headers are sought beside it.
pub fn compile(
    path: &Path,
    text: &str,
    function: &str,
    architecture: u32,
) -> Result<(String, String)> {
    let folder = std::path::absolute(path).on_file("open", path)?.with_file_name("");
    let source = Source {
        name: &path.display().to_string(),
        text: text.as_bytes(),
        headers: Vec::new(),
        options: &[format!("-I{}", folder.display())],
    };
    Nvrtc::load(None)?.compile(&source, function, architecture).map(|it| (it.ptx, it.symbol))
}

fn ptxas() -> Option<PathBuf> {
    let installed =
        || cuda_roots().into_iter().find_map(|root| which::which(root.join("bin/ptxas")).ok());
    std::env::var_os("WATTBENCH_PTXAS")
        .map(PathBuf::from)
        .or_else(|| which::which("ptxas").ok())
        .or_else(installed)
}

/// The registers of PTX are virtual, so it takes the assembler to count the real ones.
pub fn usage(ptx: &str, entry: &str, architecture: u32) -> Result<Usage> {
    let remedy = "install CUDA's toolkit, or `pip install nvidia-cuda-nvcc-cu12` in the active \
                  environment, or name the program in WATTBENCH_PTXAS; or give --registers";
    let program = ptxas().ok_or_else(|| Error::target("ptxas was not found", remedy))?;
    let folder = tempfile::tempdir().on_file("write in", &std::env::temp_dir())?;
    let [input, output] = ["kernel.ptx", "kernel.cubin"].map(|it| folder.path().join(it));
    std::fs::write(&input, ptx).on_file("write", &input)?;
    // PTX for a target such as sm_90a assembles only for that very target.
    let suffix = ["a", "f"]
        .into_iter()
        .find(|it| ptx.contains(&format!(".target sm_{architecture}{it}")))
        .unwrap_or_default();
    let mut command = Command::new(&program);
    command
        .args([
            "-v",
            &format!("-arch=sm_{architecture}{suffix}"),
            &format!("--entry={entry}"),
            "-o",
        ])
        .args([output, input])
        .stdin(Stdio::null());
    let said = command
        .output()
        .on_file("run", &program)
        .map(|it| String::from_utf8_lossy(&[it.stderr, it.stdout].concat()).into_owned())?;
    let used = said.lines().rfind(|it| it.contains("Used ") && it.contains(" registers"));
    let figure = |unit: &str| used?.split_once(unit)?.0.rsplit(' ').next()?.parse().ok();
    let complaint = said
        .lines()
        .find(|it| it.contains("error") || it.contains("fatal"))
        .unwrap_or("it gave no count");
    let registers = figure(" registers").ok_or_else(|| {
        Error::target(
            format!("ptxas cannot count the registers: {complaint:.200}"),
            "use a ptxas that knows this PTX and architecture, or give --registers",
        )
    })?;
    Ok(Usage { registers, shared_bytes: figure(" bytes smem").unwrap_or(0) })
}
