//! Every way in which a run ends early leaves a valid capture, and no process.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::rig::{card, has_processes, plan};
use crate::run::{AT_ONCE, RUN};
use crate::support::{Folder, PROGRAM, Running, list, signal, wait_until, warns};

pub const SSHD: &str = "/usr/sbin/sshd";

const ON_BENCH: &str = "run plan.toml --bench bench.toml --out capture --force";

/// It notes its agent, and has a child that leaves its process group and ignores SIGTERM.
fn plan_a_stubborn_command(folder: &Folder) {
    let started = folder.path("started");
    let script = format!(
        "trap '' TERM; setsid sleep 600 & echo $PPID > {0}.new; mv {0}.new {0}; sleep 600",
        started.display()
    );
    let _ = std::fs::remove_file(started);
    plan(folder, AT_ONCE, &format!("command = {}", json!(["sh", "-c", script])));
}

/// Runs the plan, calls `interrupt` with the agent's id once the command runs, and checks the end.
fn ends_cleanly(folder: &Folder, interrupt: impl FnOnce(&str) + Send, words: &[&str]) {
    plan_a_stubborn_command(folder);
    // A failed run would leave an earlier capture in its place.
    let _ = std::fs::remove_dir_all(folder.path("capture"));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until(|| folder.path("started").exists());
            interrupt(folder.read("started").trim());
        });
        folder.refuses(ON_BENCH, words);
    });
    is_left_clean(folder);
}

fn is_left_clean(folder: &Folder) {
    wait_until(|| !has_processes(folder));
    let verified = folder.json("verify capture");
    assert!(verified["complete"] == false && !warns(&verified, "killed"), "{verified}");
}

pub fn a_kernel_that_hangs_or_fails_leaves_a_valid_capture_and_no_process() {
    let folder = card("");
    // Each works with one loop, in its trial, and not with two.
    folder.write("own.ptx", ".entry hang(.param .u32 n) {}\n.entry trap(.param .u32 n) {}");
    for (kernel, words) in
        [("hang", ["`hang` has not ended", "timeout_s"]), ("trap", ["`trap`", "compute-sanitizer"])]
    {
        let keys = "file = 'own.ptx'\ngrid = 1\nblock = 1\nloops = 1\ntimeout_s = 1\narguments = [{ type = 'int', value = 'loops' }]";
        plan(&folder, AT_ONCE, &format!("kernel = '{kernel}'\n{keys}"));
        folder.refuses(RUN, &words);
        is_left_clean(&folder);
    }
    plan(&folder, AT_ONCE, "command = ['false']");
    folder.refuses(RUN, &["the command failed", "what was recorded is in capture"]);
    is_left_clean(&folder);
    folder.write("bench.toml", "");
    ends_cleanly(&folder, |agent| signal("KILL", agent), &["the agent ended"]);
}

pub fn slurm_may_queue_for_long_and_end_the_job() {
    let folder = card("");
    // Longer than an agent may be silent.
    folder.script("srun", "echo \"$@\" > arguments; sleep 17; shift 2; SLURM_JOB_ID=9 exec \"$@\"");
    folder.write(
        "bench.toml",
        format!("target = {{ srun = ['--gres=gpu:1'], program = '{PROGRAM}' }}"),
    );
    ends_cleanly(&folder, |agent| signal("TERM", agent), &["time limit"]);
    assert_eq!(folder.read("arguments"), format!("--ntasks=1 --gres=gpu:1 {PROGRAM} agent\n"));
    assert!(
        list(&folder.json("info capture")["streams"])
            .iter()
            .any(|stream| stream["name"] == "nvml1")
    );
}

/// A server on loopback that admits one new key, and the bench file that uses it.
fn serve_ssh(folder: &Folder) -> Running {
    for key in ["host", "user"] {
        assert!(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(folder.path(key))
                .status()
                .unwrap()
                .success()
        );
    }
    let (port, root) =
        (TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(), folder.path(""));
    let root = root.display();
    folder.write("sshd.conf", format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {root}host\nAuthorizedKeysFile {root}user.pub\nPidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no"
    ));
    let server = Running(
        Command::new(SSHD)
            .args(["-D", "-e", "-f"])
            .arg(folder.path("sshd.conf"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    // A login has an environment of its own, and may print. The name needs quoting.
    let variables: Vec<String> =
        folder.variables().map(|(name, value)| format!("{name}='{value}'")).collect();
    folder.script(
        "my agent",
        &format!("echo Welcome; {} exec {PROGRAM} \"$@\"", variables.join(" ")),
    );
    let options = format!(
        "-F /dev/null -p {port} -i {root}user -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile={root}known"
    );
    let options = json!(options.split(' ').collect::<Vec<_>>());
    folder.write(
        "bench.toml",
        format!("[target]\nssh = '127.0.0.1'\nssh_options = {options}\nprogram = '{root}my agent'"),
    );
    server
}

pub fn a_run_works_over_ssh_and_a_dropped_link_leaves_nothing_behind() {
    let folder = card("");
    let server = serve_ssh(&folder);
    let ssh = which::which("ssh").unwrap();
    folder.script("ssh", &format!("echo $$ > ssh.id; exec {} \"$@\"", ssh.display()));
    plan(&folder, "repeats = 1", "kernel = 'add'\ncall_s = 0.25");
    assert_eq!(folder.json(ON_BENCH)["markers"]["found"], 2);
    ends_cleanly(&folder, |_| signal("KILL", folder.read("ssh.id").trim()), &["the agent ended"]);
    // A link that falls silent, and closes nothing.
    ends_cleanly(&folder, |_| signal("STOP", folder.read("ssh.id").trim()), &["does not answer"]);

    folder.write("bench.toml", folder.read("bench.toml").replace("my agent", "absent"));
    folder.refuses(ON_BENCH, &["install Wattbench on the target"]);
    drop(server);
    let diagnosis = folder.json("doctor --bench bench.toml");
    assert!(diagnosis["ok"] == false && diagnosis.to_string().contains("check that `ssh` reaches"));
}
