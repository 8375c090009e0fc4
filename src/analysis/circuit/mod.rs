//! The supply's equivalent circuit (Suda and Ren, section III-C): fitted, and checked on other
//! data.

mod check;
mod fit;
mod moments;
#[cfg(test)]
mod tests;

pub use check::{NominalError, RailResidual, check};
pub use fit::fit;

use crate::signal::{Control, Result, Source, Stream};

/// The channel of a rail's current and of its voltage, for each rail that has both.
pub fn measured_rails(stream: &Stream) -> Vec<(&str, usize, usize)> {
    let rail = |current: usize| {
        let name = stream.channels[current].current_of()?;
        let voltage = stream.channels.iter().position(|other| other.voltage_of() == Some(name))?;
        Some((name, current, voltage))
    };
    (0..stream.channels.len()).filter_map(rail).collect()
}

/// A block's times and these channels, less the rows where one is missing or clipped.
pub fn clean_block(
    source: &dyn Source,
    stream: usize,
    block: usize,
    channels: &[usize],
) -> Result<(Vec<i64>, Vec<Vec<f64>>)> {
    let segments = &source.contents().streams[stream].segments;
    let scales = &segments[source.block_info(stream, block)?.segment].scales;
    let mut rows = source.read_block(stream, block)?;
    let borrowed = rows.borrowed();
    let deskewed = |&channel: &usize| borrowed.deskewed(channel, scales).into_owned();
    let mut columns: Vec<Vec<f64>> = channels.iter().map(deskewed).collect();
    let mut clean: Vec<bool> =
        (0..rows.rows()).map(|row| columns.iter().all(|c| c[row].is_finite())).collect();
    channels
        .iter()
        .flat_map(|&c| rows.columns[c].clipped_rows(&scales[c]))
        .for_each(|row| clean[row] = false);
    columns.iter_mut().for_each(|column| keep(column, &clean));
    keep(&mut rows.times_ns, &clean);
    Ok((rows.times_ns, columns))
}

fn keep<T>(values: &mut Vec<T>, wanted: &[bool]) {
    let mut wanted = wanted.iter();
    values.retain(|_| wanted.next() == Some(&true));
}

/// Calls `each` with every [`clean_block`] that has rows left.
fn for_each_clean_block(
    source: &dyn Source,
    stream: usize,
    channels: &[usize],
    control: &Control,
    mut each: impl FnMut(&[Vec<f64>]),
) -> Result<()> {
    for block in 0..source.block_count(stream) {
        control.step("fitting the circuit", block, source.block_count(stream))?;
        let (times_ns, columns) = clean_block(source, stream, block, channels)?;
        if !times_ns.is_empty() {
            each(&columns);
        }
    }
    Ok(())
}
