//! Where a stored table departs from the same table worked out again.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, RecordBatch};

use super::table_writer::cell_text;
use crate::signal::Result;
use crate::store::ParquetFile;

/// Far above the rounding of another CPU, and far below any uncertainty.
const TOLERANCE: f64 = 1e-6;

fn agree(stored: &dyn Array, row: usize, fresh: &dyn Array, fresh_row: usize, floor: f64) -> bool {
    let number = |array: &dyn Array, row| {
        array
            .as_primitive_opt::<Float64Type>()
            .filter(|it| it.is_valid(row))
            .map(|it| it.value(row))
    };
    match number(stored, row).zip(number(fresh, fresh_row)) {
        Some((one, other)) => (one - other).abs() <= TOLERANCE * other.abs().max(floor),
        None => cell_text(stored, row) == cell_text(fresh, fresh_row),
    }
}

/// A value near zero is judged by this share of the largest in its column.
fn floor_of(array: &dyn Array) -> f64 {
    let values = array.as_primitive_opt::<Float64Type>().into_iter().flatten().flatten();
    1e-6 * values.map(f64::abs).fold(0.0, f64::max)
}

/// A sentence for each column that differs, energies first. Columns that only a later version
/// writes are passed over.
pub fn differences(stored: &ParquetFile, fresh: &RecordBatch) -> Result<Vec<String>> {
    if stored.rows() != fresh.num_rows() as u64 {
        let rows = (stored.rows(), fresh.num_rows());
        return Ok(vec![format!("it has {} rows, and the samples give {}", rows.0, rows.1)]);
    }
    let names = Vec::from_iter(stored.schema().fields().iter().map(|it| it.name()));
    let expected = Vec::from_iter(names.iter().map(|it| fresh.column_by_name(it)));
    let floors = Vec::from_iter(expected.iter().map(|it| it.map_or(0.0, |it| floor_of(it))));
    let (mut found, mut first_row) = (vec![(0, String::new()); names.len()], 0);
    for group in 0..stored.groups() {
        let rows = stored.read_group(group)?;
        for (column, values) in rows.columns().iter().enumerate() {
            let Some(expected) = expected[column] else { continue };
            for (row, at) in (0..rows.num_rows()).zip(first_row..) {
                if agree(values, row, expected, at, floors[column]) {
                    continue;
                }
                let (count, first) = &mut found[column];
                if *count == 0 {
                    let name =
                        fresh.column_by_name("name").map(|it| format!(" ({})", cell_text(it, at)));
                    *first = format!(
                        "`{}` of row {}{} is `{}`, and the samples give `{}`",
                        names[column],
                        at + 1,
                        name.unwrap_or_default(),
                        cell_text(values, row),
                        cell_text(expected, at)
                    );
                }
                *count += 1;
            }
        }
        first_row += rows.num_rows();
    }
    let mut sentences =
        Vec::from_iter(found.into_iter().filter(|it| it.0 > 0).map(|(count, first)| match count {
            1 => first,
            _ => format!("{first}; {count} rows differ"),
        }));
    sentences.sort_by_key(|it| !it.starts_with("`energy_j`"));
    Ok(sentences)
}
