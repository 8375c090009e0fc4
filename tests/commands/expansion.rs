//! Small files that would expand to gigabytes.

use std::io::Write as _;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use flate2::write::GzEncoder;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use crate::support::Folder;

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

#[test]
fn a_trace_that_expands_too_far_is_refused() {
    let folder = Folder::new();
    folder.write("log.csv", "time [s],power [W]\n0,1\n1,2\n");
    for (start, repeated, cause) in [
        (r#"{"traceEvents":[{"name":""#, "a", "longer than 4 MiB"),
        (r#"{"traceEvents":[{"ts":["#, "0,", "longer than 4 MiB"),
        (r#"{"other":"#, "[", "more than 128 levels"),
        (r#"{"other":["#, r#""aaaaaaaaaaaaaaaaaaaaaaaaaaaaa","#, "200 times its size"),
    ] {
        let mebibyte = gzip(&repeated.repeat((1 << 20) / repeated.len()));
        folder.write("trace.json.gz", [gzip(start), mebibyte.repeat(1024)].concat());
        folder
            .refuses("import log.csv --events trace.json.gz --out run", &["trace.json.gz", cause]);
    }
}

fn parquet(values: ArrayRef, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let times_ns: ArrayRef = Arc::new(Int64Array::from_iter_values(0..values.len() as i64));
    let rows = RecordBatch::try_from_iter([("t_ns", times_ns), ("state", values)]).unwrap();
    let properties = properties
        .set_column_dictionary_enabled("t_ns".into(), false)
        .set_column_encoding("t_ns".into(), Encoding::DELTA_BINARY_PACKED);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn parquet_that_expands_too_far_is_refused_on_import_and_in_a_dataset() {
    let folder = Folder::new();
    folder.write("log.csv", "time [s],power [W]\n0,1\n1,2\n");
    folder.json("import log.csv --out run");
    folder.json("export run --out set");
    let zstd = || {
        WriterProperties::builder()
            .set_data_page_row_count_limit(1 << 20)
            .set_compression(Compression::ZSTD(Default::default()))
    };
    let text = |bytes: usize| Arc::new(StringArray::from(vec!["a".repeat(bytes)]));
    let repeated = DictionaryArray::<Int32Type>::new(vec![0; 3000].into(), text(100_000));
    for (file, cause) in [
        (parquet(text(40 << 20), zstd()), "its pages take more than 32 MiB"),
        (parquet(Arc::new(repeated), zstd()), "MiB of text"),
        (parquet(Arc::new(Int32Array::from(vec![7; 3_000_000])), zstd()), "more than 200 a byte"),
    ] {
        assert!(file.len() < 100_000);
        folder.write("log.parquet", &file);
        folder.refuses("import log.parquet --out other", &["expands too far", cause, "as CSV"]);
        folder.write("set/captures/run/events.parquet", &file);
        folder.refuses("verify set", &["expands too far", cause]);
    }
}

#[test]
fn a_gzip_page_that_is_larger_than_it_says_is_refused() {
    let folder = Folder::new();
    let packed = WriterProperties::builder().set_compression(Compression::GZIP(Default::default()));
    let mut file = parquet(Arc::new(StringArray::from(vec!["a".repeat((1 << 19) - 4)])), packed);
    folder.write("honest.parquet", &file);
    folder.json("import honest.parquet --out honest");
    // A dictionary page's type, and its size of 2^19 bytes in Thrift's encoding.
    let header = file.windows(6).position(|it| it == [0x15, 4, 0x15, 0x80, 0x80, 0x40]).unwrap();
    file[header + 5] = 1;
    folder.write("forged.parquet", file);
    folder.refuses("import forged.parquet --out forged", &["larger than its header says"]);
}
