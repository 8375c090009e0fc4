//! A table of results, filled a row at a time. A column begins where it is first named.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, Float64Builder, Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema};

use crate::formats::UNIT;

pub(super) const DESCRIPTION: &str = "description";

/// A column whose unit and meaning go into the Parquet file and the package. Either may be empty.
pub fn field(name: &str, data_type: DataType, unit: &str, about: &str) -> Field {
    let given = [(UNIT, unit), (DESCRIPTION, about)].into_iter().filter(|it| !it.1.is_empty());
    let metadata: HashMap<String, String> = given.map(|it| (it.0.into(), it.1.into())).collect();
    Field::new(name, data_type, true).with_metadata(metadata)
}

enum Values {
    Numbers(Float64Builder),
    Counts(Int64Builder),
    Flags(BooleanBuilder),
    Texts(StringBuilder),
}

struct Column {
    field: Field,
    values: Values,
    rows: usize,
}

impl Column {
    fn pad_to(&mut self, rows: usize) {
        let absent = rows - self.rows;
        match &mut self.values {
            Values::Numbers(values) => values.append_nulls(absent),
            Values::Counts(values) => values.append_nulls(absent),
            Values::Flags(values) => values.append_nulls(absent),
            Values::Texts(values) => values.append_nulls(absent),
        }
        self.rows = rows;
    }
}

#[derive(Default)]
pub struct Rows {
    columns: Vec<Column>,
    places: HashMap<String, usize>,
    rows: usize,
}

impl Rows {
    pub fn next_row(&mut self) -> &mut Self {
        self.rows += 1;
        self
    }

    /// The values that await this row's cell; `None` if it has one.
    fn cell(&mut self, name: &str, kind: DataType, unit: &str, about: &str) -> Option<&mut Values> {
        if !self.places.contains_key(name) {
            let values = match kind {
                DataType::Float64 => Values::Numbers(Default::default()),
                DataType::Int64 => Values::Counts(Default::default()),
                DataType::Boolean => Values::Flags(Default::default()),
                _ => Values::Texts(Default::default()),
            };
            self.places.insert(name.to_owned(), self.columns.len());
            self.columns.push(Column {
                field: field(name, kind.clone(), unit, about),
                values,
                rows: 0,
            });
        }
        let column = &mut self.columns[self.places[name]];
        (column.rows < self.rows && *column.field.data_type() == kind).then(|| {
            column.pad_to(self.rows - 1);
            column.rows += 1;
            &mut column.values
        })
    }

    pub fn number(
        &mut self,
        name: &str,
        unit: &str,
        about: &str,
        value: impl Into<Option<f64>>,
    ) -> &mut Self {
        if let Some(Values::Numbers(values)) = self.cell(name, DataType::Float64, unit, about) {
            values.append_option(value.into().filter(|it| it.is_finite()));
        }
        self
    }

    pub fn count(
        &mut self,
        name: &str,
        about: &str,
        value: Option<impl TryInto<i64>>,
    ) -> &mut Self {
        if let Some(Values::Counts(values)) = self.cell(name, DataType::Int64, "", about) {
            values.append_option(value.and_then(|it| it.try_into().ok()));
        }
        self
    }

    pub fn flag(&mut self, name: &str, about: &str, value: bool) -> &mut Self {
        if let Some(Values::Flags(values)) = self.cell(name, DataType::Boolean, "", about) {
            values.append_value(value);
        }
        self
    }

    pub fn text<'a>(
        &mut self,
        name: &str,
        about: &str,
        value: impl Into<Option<&'a str>>,
    ) -> &mut Self {
        if let Some(Values::Texts(values)) = self.cell(name, DataType::Utf8, "", about) {
            values.append_option(value.into());
        }
        self
    }

    /// `None` if it has no rows.
    pub fn finish(self) -> Option<RecordBatch> {
        let (fields, arrays): (Vec<Field>, Vec<ArrayRef>) = (self.columns.into_iter())
            .map(|mut column| {
                column.pad_to(self.rows);
                let array: ArrayRef = match column.values {
                    Values::Numbers(mut values) => Arc::new(values.finish()),
                    Values::Counts(mut values) => Arc::new(values.finish()),
                    Values::Flags(mut values) => Arc::new(values.finish()),
                    Values::Texts(mut values) => Arc::new(values.finish()),
                };
                (column.field, array)
            })
            .unzip();
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        let batch =
            RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options);
        (self.rows > 0).then(|| batch.expect("every column is padded to the rows"))
    }
}
