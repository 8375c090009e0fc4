use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::support::{Folder, Running, assert_near, list, named, number, wait_until, warns};

pub fn emulate(folder: &Folder, profile: &str) -> (Running, String) {
    let mut emulator = folder.spawn(&format!("emulate {profile}"));
    let address =
        BufReader::new(emulator.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (emulator, address)
}

pub fn recorded_s(folder: &Folder) -> f64 {
    folder
        .try_json("info capture")
        .ok()
        .and_then(|info| info["streams"][0]["duration_s"].as_f64())
        .unwrap_or(0.0)
}

pub fn mean(info: &Value, channel: &str) -> Value {
    named(&info["streams"][0]["channels"], channel)["mean"].clone()
}

#[cfg(unix)]
#[test]
fn a_powersensor3_on_a_terminal_is_recorded_and_marked_as_emulated() {
    let folder = Folder::new();
    let (_emulator, address) = emulate(&folder, "powersensor3");
    for _ in 0..2 {
        let info = folder.json(&format!(
            "record --instrument powersensor3:{address} --seconds 0.5 --out capture --force"
        ));
        assert!(
            info["complete"] == true
                && info["simulated"] == true
                && number(&info["streams"][0]["samples"]) > 1000.0
        );
        assert_near(&mean(&info, "aux12.voltage"), 12.44, 0.05);
        assert_near(&mean(&info, "power"), 83.0, 22.0);
    }
}

#[test]
fn a_daq_behind_its_emulator_is_recorded_until_it_is_unplugged() {
    let folder = Folder::new();
    let (emulator, address) = emulate(&folder, "mcc-usb-1608fs-plus");
    let line = format!("record --instrument mcc-usb-1608fs-plus:{address} --out capture --force");
    let info = folder.json(&format!("{line} --seconds 0.3 --rate-hz 500"));
    assert!(info["simulated"] == true && list(&info["streams"][0]["channels"]).len() == 8);
    assert_near(&mean(&info, "input5"), 1.244, 0.03);

    std::fs::remove_dir_all(folder.path("capture")).unwrap();
    let mut recording = folder.spawn(&format!("{line} --seconds 4"));
    wait_until(|| recorded_s(&folder) > 0.5);
    drop(emulator);
    assert_eq!(recording.0.wait().unwrap().code(), Some(1));
    assert!(
        warns(&folder.json("verify capture"), "the link to the DAQ failed")
            && recorded_s(&folder) > 0.5
    );
}

#[test]
fn a_killed_recording_opens_as_incomplete_with_all_that_was_flushed() {
    let folder = Folder::new();
    let recording = folder.spawn("record --bench virtual-powersensor3 --seconds 600 --out capture");
    wait_until(|| recorded_s(&folder) > 0.5);
    assert!(warns(&folder.json("info capture"), "still being written"));
    folder
        .refuses("record --bench virtual --seconds 1 --out capture --force", &["another program"]);
    let seen_s = recorded_s(&folder);
    drop(recording);
    let info = folder.json("info capture");
    assert!(info["complete"] == false && warns(&info, "killed") && recorded_s(&folder) >= seen_s);
    folder.json("verify capture");
}

#[test]
fn lost_frames_and_overruns_become_gaps() {
    for (bench, name, channel, cause) in [
        ("powersensor3", "meter", "rail = 'pcie12'", "lost frames"),
        ("mcc-usb-1608fs-plus", "daq", "rail = 'pcie12', probe = 'fluke-i30s'", "overrun"),
    ] {
        let folder = Folder::new();
        folder.write("bench.toml", format!(
            "card_rails = ['pcie12']\nsimulation.losses = [{{ instrument = '{name}', at_sample = 1000, samples = 9 }}]\n\
             instruments = [{{ name = '{name}', profile = '{bench}', channels = [{{ input = 0, {channel} }}] }}]"
        ));
        let info = folder.json("record --bench bench.toml --seconds 0.4 --out capture");
        assert!(
            info["streams"][0]["gaps"] == 1 && info["streams"][0]["gap_causes"][cause] == 1,
            "{info}"
        );
    }
}

#[test]
fn an_absent_instrument_is_named_and_leaves_no_capture() {
    let folder = Folder::new();
    folder.refuses(
        "record --instrument powersensor3:no-such-port --seconds 1 --out capture",
        &["no-such-port"],
    );
    folder.refuses(
        "record --instrument mcc-usb-1608fs-plus:00000000 --seconds 1 --out capture",
        &["00000000"],
    );
    folder.refuses(
        "record --instrument powersensor:x --seconds 1 --out capture",
        &["did you mean `powersensor3`"],
    );
    assert!(!folder.path("capture").exists());
    assert!(named(&folder.json("devices")["profiles"], "powersensor3")["verified"].is_string());
}

#[cfg(unix)]
#[test]
fn a_device_that_is_no_powersensor3_is_refused() {
    use std::io::{Read, Write};

    use serialport::SerialPort;

    let (mut device, port) = serialport::TTYPort::pair().unwrap();
    device.set_timeout(std::time::Duration::from_secs(60)).unwrap();
    let answering = std::thread::spawn(move || {
        device.read_exact(&mut [0; 2]).unwrap();
        device.write_all(b"ACME thermostat\r\n").unwrap();
        device
    });
    let line = format!(
        "record --instrument powersensor3:{} --seconds 1 --out capture",
        port.name().unwrap()
    );
    Folder::new().refuses(&line, &["not a PowerSensor3", "ACME thermostat"]);
    answering.join().unwrap();
}

/// The lines of a command's standard error, which is no terminal.
#[cfg(unix)]
fn with_messages(folder: &Folder, line: &str) -> (Running, impl Iterator<Item = String> + use<>) {
    use std::process::Stdio;

    let mut child =
        folder.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines();
    (Running(child), lines.map(Result::unwrap))
}

#[cfg(unix)]
#[test]
fn an_instrument_that_falls_silent_and_its_return_are_told_while_it_is_recorded() {
    use crate::support::signal;

    for profile in ["dataq-di-2108", "yokogawa-wt310", "mcc-usb-201"] {
        let folder = Folder::new();
        let (emulator, address) = emulate(&folder, profile);
        let line = format!("record --instrument {profile}:{address} --seconds 120 --out capture");
        let (_recording, mut messages) = with_messages(&folder, &line);
        wait_until(|| recorded_s(&folder) > 0.3);
        signal("STOP", emulator.0.id());
        let lost = format!("warning: `{profile}` is lost: ");
        assert!(messages.any(|message| message.starts_with(&lost)), "{profile}");
        signal("CONT", emulator.0.id());
        let back = format!("note: `{profile}` is back after");
        assert!(messages.any(|message| message.starts_with(&back)), "{profile}");
    }
}

#[cfg(unix)]
#[test]
fn an_unplugged_instrument_and_its_return_are_told_by_run_and_watch() {
    let folder = Folder::new();
    let bench = |fault: &str| {
        format!(
            "card_rails = ['pcie12']\nsimulation.faults = [{{ kind = 'unplug', at_s = 0.3{fault} }}]\n\
             instruments = [{{ name = 'meter', profile = 'powersensor3', channels = [{{ input = 0, rail = 'pcie12' }}] }}]"
        )
    };
    folder.write("bench.toml", bench(", for_s = 0.6"));
    folder
        .write("plan.toml", "repeats = 40\nrest_s = 0\npause_s = 0.1\n[[kernels]]\nkernel = 'add'");
    for line in [
        "run plan.toml --bench bench.toml --real-time --out run",
        "watch --bench bench.toml --seconds 120",
    ] {
        let (_running, mut messages) = with_messages(&folder, line);
        assert!(messages.any(|message| message.starts_with("warning: `meter` is lost")), "{line}");
        assert!(messages.any(|message| message.starts_with("note: `meter` is back")), "{line}");
    }
    folder.write("bench.toml", bench("").replace("0.3", "0"));
    folder.refuses("watch --bench bench.toml", &["link"]);
}
