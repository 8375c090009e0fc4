//! Says so where an import finds no power, and how to name one.

use super::names::is_of_power;
use crate::signal::{Channel, Code, Diagnostics, FieldName, Reading, Storage, Stream};

fn has_power(stream: &Stream) -> bool {
    let gives_energy = |channel: &Channel| {
        let is_total = channel.reading == Reading::Counter || FieldName::of(&channel.name).is_total;
        channel.current_of().is_some() || (channel.is_in("J") && is_total)
    };
    (0..stream.channels.len()).any(|it| stream.is_power(it))
        || stream.channels.iter().any(gives_energy)
}

fn lacks_unit(channel: &&Channel) -> bool {
    channel.unit.is_none() && channel.storage == Storage::Number
}

fn advice(stream: &Stream) -> String {
    let first_in = |unit| stream.channels.iter().find(|it| it.is_in(unit)).map(|it| &it.name);
    // One bad cell makes text of a column with no unit.
    let texts = stream.channels.iter().filter(|it| it.storage == Storage::Text);
    let mut bare = stream.channels.iter().filter(lacks_unit).chain(texts);
    let likely = bare.find(|it| is_of_power(&it.name) || it.name.eq_ignore_ascii_case("value"));
    match (likely, first_in("A"), first_in("V")) {
        (Some(Channel { name, .. }), ..) => {
            format!("if `{name}` is one, give its unit, as in --unit '{name}=W' or '{name}=mW'")
        }
        (None, Some(current), Some(voltage)) => format!(
            "on direct current, --rename '{current}=RAIL.current' --rename '{voltage}=RAIL.voltage' makes one"
        ),
        (None, _, Some(_)) => {
            "--bench, or --scale with --unit, turns a probe's volts into one".to_owned()
        }
        _ => "--unit COLUMN=W names one".to_owned(),
    }
}

/// A file with no power is no cause for a warning beside one that has, unless it seems to have one.
pub fn warn_of_no_power(streams: &[Stream], diagnostics: &mut Diagnostics) {
    let has_any = streams.iter().any(has_power);
    for of_file in streams.chunk_by(|a, b| a.origin == b.origin) {
        let first = &of_file[0];
        let seems_to = first.channels.iter().filter(lacks_unit).any(|it| is_of_power(&it.name));
        if !of_file.iter().any(has_power) && first.sensor.is_none() && (seems_to || !has_any) {
            let message =
                format!("no column of {} is known to be a power; {}", first.origin, advice(first));
            diagnostics.add(Code::PowerUnnamed, message);
        }
    }
}
