use crate::support::{Folder, assert_near, notes, number, warns};

const STEPS: [&str; 4] = ["idle", "running", "idle-without-card", "running-without-card"];

#[test]
fn four_readings_of_the_virtual_meter_give_the_cards_power_behind_the_supply() {
    let folder = Folder::new();
    for (step, next) in STEPS.into_iter().zip([
        Some("running"),
        Some("idle_without_card"),
        Some("running_without_card"),
        None,
    ]) {
        let wall =
            folder.json(&format!("wall read wall.toml {step} --bench virtual-wall --seconds 2"));
        assert!(wall["next"].as_str() == next && wall["simulated"] == true);
    }
    // The virtual card idles at 62 W and works at 104 W. This is its supply's curve.
    let results =
        folder.json("wall show wall.toml --efficiency 50=76.63%,100=84.03%,200=87.72%")["results"]
            .take();
    assert!(
        results[0]["scope"] == "wall"
            && number(&results[0]["idle_w"]) > 66.0
            && results[1]["scope"] == "card"
    );
    assert_near(&results[1]["idle_w"], 62.0, 0.3);
    assert_near(&results[1]["runtime_w"], 42.0, 0.5);
    // The meter's offset of up to 1.8 W cancels, which leaves the 1% of each lone reading.
    let steps = folder.json("wall show wall.toml")["steps"].take();
    let lone_w = 0.01 * number(&steps[0]["power_w"]).hypot(number(&steps[2]["power_w"]));
    assert_near(&results[0]["idle_u95_w"], 1.1 * lone_w, 0.1);
    assert!(number(&results[1]["idle_u95_w"]) > number(&results[0]["idle_u95_w"]));
}

#[test]
fn typed_readings_share_their_meters_gain_and_repeats_show_their_scatter() {
    let folder = Folder::new();
    for (step, watts) in STEPS.into_iter().zip([120, 250, 80, 110]) {
        folder.json(&format!("wall read wall.toml {step} --watts {watts} --limit 2%"));
    }
    let wall = folder.json("wall show wall.toml");
    assert_near(&wall["results"][0]["runtime_w"], 100.0, 1e-9);
    // The gain acts on the 100 W, 1% on each of the four readings, and 5% on the last: 3.84 W.
    assert_near(&wall["results"][0]["runtime_u95_w"], 1.89 * 3.84, 0.1);
    assert!(notes(&wall, "until each step has two") && wall["results"][1].is_null());
    let again = folder.json("wall read wall.toml running --watts 252 --limit 2%");
    assert!(
        again["results"][0]["runtime_w"] == 101.0
            && number(&again["results"][0]["runtime_u95_w"]) > 10.0
    );
    assert!(warns(&folder.json("wall read wall.toml idle --watts 70 --restart"), "below zero"));
    folder.write("other.toml", "kernels = []");
    folder.refuses("wall read other.toml idle --watts 70", &["unknown key"]);
    folder.refuses("wall read wall.toml idle --bench virtual", &["no meter on the rail `wall`"]);
}

/// In real time, each of a meter's rows is a block of its own.
#[test]
fn a_meter_that_is_recorded_in_real_time_is_aligned() {
    let folder = Folder::new();
    folder.write("bench.toml", "simulation = {}\ninstruments = [{ name = 'meter', profile = 'hioki-3334', channels = [{ input = 0, rail = 'wall' }] }]");
    folder.write("plan.toml", "repeats = 1\nrest_s = 0\npause_s = 0.5\nidle_s = 1\nslow_marker = { pattern = 'barker5', chip_s = 0.45 }\nkernels = [{ kernel = 'add', call_s = 1, double_loops = false }]");
    assert_near(
        &folder.json("run plan.toml --bench bench.toml --out capture --real-time")["kernels"][0]["power_w"],
        160.87,
        4.0,
    );
}

#[test]
fn a_run_on_a_wall_meter_alone_gets_slow_defaults_and_says_that_it_is_of_the_wall() {
    let folder = Folder::new();
    folder.write("plan.toml", "kernels = [{ kernel = 'add' }]");
    let analysis =
        folder.json("run plan.toml --bench virtual-wall --out capture --csv kernels.csv");
    assert_near(
        &analysis["kernels"][0]["power_w"],
        160.87,
        number(&analysis["kernels"][0]["power_u95_w"]),
    );
    assert!(analysis["coverage"]["scope"] == "wall" && folder.read("kernels.csv").contains("WALL"));
}
