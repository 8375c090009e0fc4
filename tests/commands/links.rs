//! Each driver over each of its links, to an emulator in another process.

use crate::instruments::{emulate, mean, recorded_s};
use crate::support::{Folder, assert_near, list, named, number, signal, wait_until, warns};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[cfg(unix)]
#[test]
fn every_instrument_is_recorded_over_every_link_and_its_wire_log_replays_the_same() {
    let cases = [
        ("mcc-usb-204", "", "input5", 1.244, 0.03),
        ("ni-usb-6216", "", "input5", 1.244, 0.03),
        ("dataq-di-2108", "", "input5", 1.244, 0.03),
        ("dataq-di-2108", "--link usb", "input5", 1.244, 0.03),
        ("elmorlabs-pmd-usb", "", "pcie2.voltage", 12.44, 0.05),
        ("hioki-3334", "", "voltage", 230.0, 0.5),
        ("yokogawa-wt210", "", "power", 160.0, 25.0),
        ("yokogawa-wt310", "--link usb", "power", 160.0, 25.0),
        ("scpi-meter.toml", "--link tcp", "power", 160.0, 25.0),
    ];
    let check = |(profile, link, channel, expected, tolerance)| {
        let folder = Folder::new();
        folder.copy_in(format!("{ROOT}/examples/scpi-meter.toml").as_ref());
        let (_emulator, address) = emulate(&folder, &format!("{profile} {link}"));
        let record = |address: &str, more: &str| {
            folder.json(&format!(
                "record --instrument {profile}:{address} --out capture --force {more}"
            ))
        };
        let info = record(&address, "--seconds 1 --wire-log log");
        assert!(info["complete"] == true && info["simulated"] == true, "{profile}: {info}");
        assert_near(&mean(&info, channel), expected, tolerance);
        let replayed = record("replay://log", "");
        assert_near(&mean(&replayed, channel), number(&mean(&info, channel)), 1e-9);
        let extent = |info: &serde_json::Value| {
            ["samples", "duration_s"].map(|key| number(&info["streams"][0][key]))
        };
        assert!(
            extent(&replayed) == extent(&info) && crate::support::notes(&replayed, "replayed"),
            "{profile}"
        );
    };
    std::thread::scope(|scope| {
        cases.chunks(3).for_each(|some| _ = scope.spawn(|| some.iter().copied().for_each(check)))
    });
}

#[cfg(unix)]
#[test]
fn after_an_unplug_the_recording_goes_on_in_a_new_span() {
    for profile in ["dataq-di-2108", "hioki-3334"] {
        let folder = Folder::new();
        let plug_in = || {
            let (emulator, address) = emulate(&folder, profile);
            std::os::unix::fs::symlink(address, folder.path("port")).unwrap();
            emulator
        };
        let emulator = plug_in();
        let mut recording =
            folder.spawn(&format!("record --instrument {profile}:./port --out capture"));
        wait_until(|| recorded_s(&folder) > 0.3);
        // First, as another test may get the terminal's name.
        std::fs::remove_file(folder.path("port")).unwrap();
        drop(emulator);
        wait_until(|| warns(&folder.json("info capture"), "it was lost"));
        let _emulator = plug_in();
        wait_until(|| folder.json("info capture")["streams"][0]["gap_causes"]["unplugged"] == 1);
        signal("INT", recording.0.id());
        assert!(
            recording.0.wait().unwrap().success()
                && folder.json("verify capture")["complete"] == true
        );
    }
}

#[cfg(unix)]
#[test]
fn an_instrument_that_is_another_is_refused() {
    let folder = Folder::new();
    let (_emulator, address) = emulate(&folder, "hioki-3334");
    for (profile, words) in [
        ("yokogawa-wt310", "HIOKI,3334"),
        ("dataq-di-2108", "DATAQ"),
        ("elmorlabs-pmd-usb", "PMD-USB"),
    ] {
        folder.refuses(
            &format!("record --instrument {profile}:{address} --seconds 1 --out capture"),
            &[words],
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn nis_library_is_loaded_at_run_time_and_an_overflow_is_a_gap() {
    let mut folder = Folder::new();
    let line = "record --instrument ni-usb-6216:auto --rate-hz 1000 --seconds 0.6 --out capture";
    folder.set("WATTBENCH_NIDAQMX", folder.path("libnidaqmx.so"));
    folder.refuses(line, &["NI-DAQmx is not installed"]);
    let mut compiler = std::process::Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", &format!("{ROOT}/tests/mocks/nidaqmx.c"), "-o"])
        .arg(folder.path("libnidaqmx.so"));
    assert!(compiler.status().unwrap().success());
    assert!(
        list(&folder.json("devices")["devices"])
            .iter()
            .any(|it| it["address"] == "Dev2" && it["profile"] == "ni-usb-6216")
    );
    folder.refuses(&line.replace("auto", "Dev1"), &["no NI USB-6216", "PCIe-6321"]);
    folder.refuses(&line.replace("auto", "Dev9"), &["-200220", "Device identifier is invalid"]);
    let info = folder.json(line);
    assert_near(&mean(&info, "input3"), 0.3, 1e-9);
    assert!(info["simulated"] == true && info["streams"][0]["gap_causes"]["overrun"] == 1);
    let fast = folder.json(&format!("{} --force", line.replace("1000", "30000")));
    assert!(warns(&fast, "warning 200011: Too fast to settle") && !warns(&info, "NI-DAQmx"));
}

#[test]
fn rails_on_three_instruments_and_a_wall_meter_are_each_aligned_on_their_own_clock() {
    let folder = Folder::new();
    folder.write(
        "bench.toml",
        "card_rails = ['pcie12', 'aux12', 'pcie3v3']
        simulation = { probe_errors = false }
        instruments = [
            { name = 'pmd', profile = 'elmorlabs-pmd-usb', channels = [{ input = 0, rail = 'aux12' }] },
            { name = 'mcc', profile = 'mcc-usb-201', rate_hz = 2000, channels = [{ input = 0, rail = 'pcie12', probe = 'shunt', volts_per_unit = 0.5 }, { input = 1, rail = 'pcie12', probe = 'voltage-direct', volts_per_unit = 0.5 }] },
            { name = 'dataq', profile = 'dataq-di-2108', rate_hz = 2000, channels = [{ input = 0, rail = 'pcie3v3', probe = 'fluke-i30s', turns = 5 }, { input = 1, rail = 'pcie3v3', probe = 'voltage-direct' }] },
            { name = 'meter', profile = 'yokogawa-wt310', rate_hz = 10, channels = [{ input = 0, rail = 'wall' }] },
        ]",
    );
    folder.write("plan.toml", "repeats = 3\npause_s = 0.5\nkernels = [{ kernel = 'add', call_s = 1, parameters = { blocks = 48, threads = 256 } }]");
    let card = folder.json("run plan.toml --bench bench.toml --out capture");
    assert!(
        list(&card["power"]).len() == 3
            && card["coverage"]["scope"] == "card"
            && card["coverage"]["complete"] == true
    );
    assert_near(&card["kernels"][0]["power_w"], 83.63, 0.3);
    let wall = folder.json("analyze capture --power meter:power");
    assert!(
        wall["coverage"]["scope"] == "wall"
            && folder.text("analyze capture --power meter:wall.power").contains("WALL")
    );
    // The virtual supply's losses on the card and 55 W of host.
    assert_near(&wall["kernels"][0]["power_w"], 138.63 * 1.06 + 12.0 + 1.92, 1.0);
    assert!(number(&named(&folder.json("info capture")["streams"], "meter")["samples"]) > 100.0);
}

#[test]
fn the_shipped_udev_rules_are_those_of_the_profiles() {
    let shipped = std::fs::read_to_string(format!("{ROOT}/udev/70-wattbench.rules")).unwrap();
    assert!(
        Folder::new().text("udev") == shipped && shipped.contains("ATTRS{idProduct}==\"0025\"")
    );
}
