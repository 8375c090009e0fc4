//! Builds the mocks, and gives each test a card of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::Folder;

/// NVML's second card, which is CUDA's first.
pub const UUID: &str = "GPU-11111111-1111-1111-1111-111111111111";

/// NVIDIA's headers and NVRTC, from PyPI.
pub fn packages() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/nvidia")
}

pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let (root, built) = (
        Path::new(env!("CARGO_MANIFEST_DIR")),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("mocks"),
    );
    std::fs::create_dir_all(&built).unwrap();
    let compile = |source: &str, output: &str, packaged: &[&str]| {
        let mut command = Command::new("c++");
        command.args([
            "-std=c++17",
            "-O1",
            "-w",
            "-fPIC",
            "-ffp-contract=off",
            "-fvisibility=hidden",
        ]);
        for package in packaged.iter().chain(&["cuda_runtime", "cuda_nvcc"]) {
            command.arg("-I").arg(packages().join(package).join("include"));
        }
        command
            .arg("-I")
            .arg(root.join("src/target/cuda/kernels"))
            .arg("-I")
            .arg(root.join("clients"));
        command.arg(root.join("tests/mocks").join(source)).args(["-o", output]).current_dir(&built);
        command.args(output.contains(".so").then_some("-shared"));
        command
            .args(["cupti.cpp", "program.cpp"].contains(&source).then_some("-l:libcuda.so"))
            .args(["-L.", "-ldl", "-pthread"]);
        assert!(command.status().unwrap().success(), "{source}");
    };
    compile("cuda.cpp", "libcuda.so", &[]);
    std::thread::scope(|scope| {
        scope.spawn(|| compile("nvml.cpp", "libnvidia-ml.so.1", &["nvml_dev"]));
        scope.spawn(|| compile("cupti.cpp", "libcupti.so.12", &["cuda_cupti"]));
        scope.spawn(|| compile("cupti.cpp", "libcupti.so.13", &["cu13"]));
        scope.spawn(|| compile("program.cpp", "program", &[]));
    });
    built
});

/// A folder whose commands meet the mocks, which read `quirks`. `program` is on its PATH.
pub fn card(quirks: &str) -> Folder {
    let mut folder = Folder::new();
    let nvrtc = if quirks.contains("cuda-13") {
        "cu13/lib/libnvrtc.so.13"
    } else {
        "cuda_nvrtc/lib/libnvrtc.so.12"
    };
    folder.set("LD_LIBRARY_PATH", &*BUILT);
    folder.set("MOCK_CARD", folder.path(""));
    folder.set("MOCK_CARD_QUIRKS", quirks);
    folder.set("CUDA_VISIBLE_DEVICES", UUID);
    folder.set("WATTBENCH_NVRTC", packages().join(nvrtc));
    folder.set("WATTBENCH_SYSFS", folder.path(""));
    folder.script("program", &format!("exec {}", BUILT.join("program").display()));
    folder.script("ipmitool", "exit 1");
    folder
}

/// Brief times, and the slow marker that the mock's quick sensor allows.
pub fn plan(folder: &Folder, top: &str, kernels: &str) {
    let defaults = [
        ("repeats", "2"),
        ("rest_s", "0"),
        ("idle_s", "0.1"),
        ("pause_s", "0.15"),
        ("warm_up.enabled", "false"),
        ("slow_marker.chip_s", "0.1"),
    ];
    let kept = defaults.iter().filter(|(key, _)| !top.contains(key));
    let defaults: String = kept.map(|(key, value)| format!("{key} = {value}\n")).collect();
    folder.write("plan.toml", format!("{defaults}{top}\n[[kernels]]\n{kernels}"));
}

/// Whether a process lives that was started for this folder's card.
pub fn has_processes(folder: &Folder) -> bool {
    let mark = format!("MOCK_CARD={}", folder.path("").display());
    let environments = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("environ")).ok());
    environments.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains(&mark))
}
