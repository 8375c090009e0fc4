use super::*;

fn module(body: &str) -> String {
    format!(".version 8.0\n.target sm_35\n.visible .entry k(.param .u64 p)\n{{\n{body}\nret;\n}}\n")
}

fn launch() -> Launch {
    Launch { architecture: 86, threads: 256, registers: Some(32), ..Launch::default() }
}

fn counted(body: &str, loops: &[u64]) -> SourceFeatures {
    features(&module(body), "k", &Launch { loops: loops.to_vec(), ..launch() }).unwrap()
}

fn trips(found: &SourceFeatures) -> Vec<(u64, TripOrigin)> {
    found.loops.iter().map(|it| (it.trips, it.origin)).collect()
}

fn warns(found: &SourceFeatures, words: &str) -> bool {
    found.diagnostics.iter().any(|warning| warning.message.contains(words))
}

#[test]
fn architectures_are_read_in_every_spelling() {
    let read = ["sm_86", "86", "8.6", "sm_90a", "compute_80", "12.0"].map(parse_architecture);
    assert_eq!(read.map(Result::unwrap), [86, 86, 86, 90, 80, 120]);
    assert!(parse_architecture("sm_20").unwrap_err().remedy.contains("sm_35, sm_37"));
}

#[test]
fn kernels_are_found_by_any_of_their_names() {
    let ptx = ".version 1.4\n.entry _Z5scaleIfEvPT_ { exit; }\n.entry _Z5scaleIdEvPT_ { exit; }";
    assert_eq!(entry_name(ptx, Some("scale<double>")).unwrap(), "_Z5scaleIdEvPT_");
    assert!(entry_name(ptx, Some("scale")).unwrap_err().remedy.contains("_Z5scaleIfEvPT_"));
    assert!(entry_name(ptx, None).unwrap_err().remedy.contains("scale<float>, scale<double>"));
    assert!(entry_name(ptx, Some("other")).is_err());
    assert_eq!(entry_name(&module(""), None).unwrap(), "k");
}

#[test]
fn utilisations_count_the_active_blocks() {
    let ptx = module(".shared .align 4 .f32 tile[64][64]; ld.shared.f32 %f, [tile+4];");
    let sizes = Launch { buffer_bytes: Some(1), memory_bytes: Some(8), ..launch() };
    let found = features(&ptx, "k", &sizes).unwrap();
    // Six blocks of 16 KiB would fit in 100 KiB without the reserved KiB of each.
    assert_eq!((found.blocks_per_sm, found.occupancy), (Some(5), Some(40.0 / 48.0)));
    assert_eq!(found.limited_by.as_deref(), Some("shared memory"));
    assert_eq!((found.register_utilisation, found.shared_utilisation), (Some(0.625), Some(0.8)));
    assert_eq!((found.global_utilisation, found.compute_to_memory), (Some(0.125), None));

    let found = features(&ptx, "k", &Launch { registers: None, ..launch() }).unwrap();
    assert_eq!((found.occupancy, found.shared_utilisation), (None, None));
    assert!(warns(&found, "--registers") && warns(&found, "--buffers"));

    let kepler = Launch { architecture: 35, threads: 96, registers: Some(65), ..launch() };
    assert_eq!(features(&module(""), "k", &kepler).unwrap().blocks_per_sm, Some(9));
}

#[test]
fn a_launch_that_cannot_run_is_refused() {
    let bounded = |bound: &str| module("").replace("p)", &format!("p) {bound}"));
    for (ptx, launch, words) in [
        (module(""), Launch { threads: 0, ..launch() }, "from 1 to 1024"),
        (module(""), Launch { threads: 1024, registers: Some(65), ..launch() }, "896 threads"),
        (module(""), Launch { registers: Some(u32::MAX), ..launch() }, "255"),
        (module(""), Launch { dynamic_shared_bytes: 101_377, ..launch() }, "less shared"),
        (bounded(".maxntid 16, 8, 1"), launch(), "128 or fewer"),
        (bounded(".reqntid 512"), launch(), "--threads 512"),
    ] {
        assert!(features(&ptx, "k", &launch).unwrap_err().remedy.contains(words), "{words}");
    }
}

#[test]
fn the_ratio_is_of_cycles() {
    let found = counted(
        "ld.global.v4.f32 {%a, %b, %c, %d}, [%p]; div.rn.f32 %a, %a, %b; sin.approx.f32 %a, %a;
         add.f64 %e, %e, %e; st.shared::cta.f32 [%s], %a; @!%q st.f32 [%p], %a;",
        &[],
    );
    assert_eq!(found.compute_to_memory, Some((40.0 + 16.0 + 16.0 + 8.0 + 4.0) / (432.0 + 420.0)));
}

#[test]
fn constant_counts_are_read_from_the_ptx() {
    for (start, step, test, expected) in [
        ("0", "add.s32 %i, %i, 1", "lt.s32 %q, %i, 10", Some(10)),
        ("0", "add.s32 %i, %i, 3", "le.s32 %q, %i, 9", Some(4)),
        ("30", "sub.s32 %i, %i, 3", "lt.s32 %q, 0, %i", Some(10)),
        ("-64", "add.s32 %i, %i, 0x10", "ne.b32 %q, %i, 0", Some(4)),
        ("128", "shr.u32 %i, %i, 1", "ne.s32 %q, %i, 0", Some(8)),
        ("0", "add.s32 %i, %i, 3", "ne.s32 %q, %i, 10", None),
        ("0", "@%x add.s32 %i, %i, 1", "lt.s32 %q, %i, 10", None),
        ("0", "@%x bra S; add.s32 %i, %i, 1; S:", "lt.s32 %q, %i, 10", None),
        ("%tid.x", "add.s32 %i, %i, 1", "lt.s32 %q, %i, 10", None),
    ] {
        let found =
            counted(&format!("mov.u32 %i, {start}; L: {step}; setp.{test}; @%q bra L;"), &[]);
        let expected = expected.map_or((100, TripOrigin::Assumed), |it| (it, TripOrigin::Ptx));
        assert_eq!(trips(&found), [expected], "{step}; {test}");
        assert_eq!(warns(&found, "L (line 5)"), expected.1 == TripOrigin::Assumed);
    }
}

#[test]
fn loops_nest_and_may_test_first() {
    let found = counted(
        "mov.u32 %i, 0; OUTER: setp.ge.s32 %q, %i, 5; @%q bra END;
         INNER: ld.global.u32 %v, [%p]; setp.ne.s32 %r, %v, 0; @%r bra INNER;
         add.s32 %i, %i, 1; bra.uni OUTER; END:",
        &[7],
    );
    assert_eq!(trips(&found), [(5, TripOrigin::Ptx), (7, TripOrigin::Given)]);
    assert_eq!(found.memory_cycles, 35.0 * 420.0);
    assert_eq!(found.compute_cycles, 4.0 * (2.0 + 6.0 * 2.0 + 35.0 * 2.0 + 5.0 * 2.0));
    let last = ".version 8.0 .entry k { L: setp.eq.s32 %q, %i, 1; @%q bra END; bra L; END: }";
    assert_eq!(features(last, "k", &launch()).unwrap().loops.len(), 1);
    // A cold block that jumps back is no loop.
    assert!(counted("@%q bra COLD; BACK: ret; COLD: bra BACK;", &[]).loops.is_empty());
}

#[test]
fn an_unrolled_loop_shares_its_count_with_its_remainder() {
    let load = "ld.global.f32 %f, [%p];";
    let body = format!(
        "and.b32 %left, %n, 3; sub.s32 %i, %n, %left;
         MAIN: {} add.s32 %i, %i, -4; setp.ne.s32 %q, %i, 0; @%q bra MAIN;
         REST: {load} add.s32 %left, %left, -1; setp.ne.s32 %q, %left, 0; @%q bra REST;",
        load.repeat(4)
    );
    let found = counted(&body, &[1003]);
    assert_eq!(trips(&found), [(250, TripOrigin::Given), (3, TripOrigin::Given)]);
    assert_eq!(found.loops[1].remainder_of.as_deref(), Some("MAIN"));
    assert_eq!(found.memory_cycles, 1003.0 * 420.0);
    let refused = features(&module(&body), "k", &Launch { loops: vec![1, 2], ..launch() });
    assert!(refused.unwrap_err().remedy.ends_with("MAIN (line 6)"));
}

const BUSY: &str = r#"// .entry hidden() {
.version 8.7
.target sm_80, debug
.address_size 64
.extern .func (.param .b32 r) outside(.param .b64 a);
.global .b8 table[2] = {1, 2};
.shared .align 1 .b8 flags[3];
.shared .align 8 .b8 unused[64];
.extern .shared .align 16 .b8 heap[];
.func (.param .b32 r) again() {
    ld.global.u8 %a, [table]; st.shared.u8 [flags], %a;
    @%q call.uni (r), again, ();
    ret;
}
.visible .entry k() .maxntid 256 {
    .loc 1 2 3
    mov.u32 %h, heap; /* } */
    { .reg .pred p; W: mbarrier.try_wait.shared.b64 p, [%h], %s; @!p bra W; }
    { .reg .pred p; W: mbarrier.try_wait.shared.b64 p, [%h], %s; @!p bra W; }
    mov.u32 %i, 3;
L:  .pragma "nounroll";
    { .param .b32 r; call.uni (r),
      again, (); }
    add.s32 %i, %i, -1; setp.ne.s32 %q, %i, 0; @%q bra L;
    call outside;
}
.file 1 "C:\\a//{.cu"
.section .debug_str { $name: .b8 107,0 }
"#;

#[test]
fn calls_scopes_and_debug_sections_are_followed() {
    let found = features(&BUSY.replace('\n', "\r\n"), "k", &launch()).unwrap();
    assert_eq!((found.shared_bytes, found.memory_cycles), (16, 3.0 * 420.0));
    let loops: Vec<_> = found.loops.iter().map(|it| (&*it.label, it.line, it.trips)).collect();
    assert_eq!(loops, [("W", 18, 1), ("W", 19, 1), ("L", 21, 3)]);
    for words in ["`again` is recursive", "`outside` has no body", "--dynamic-shared"] {
        assert!(warns(&found, words), "{words}");
    }
}

#[test]
fn cut_files_and_garbage_are_refused() {
    let end = BUSY.find("}\n.file").unwrap();
    for cut in 0..BUSY.len() {
        assert!(features(&BUSY[..cut], "k", &launch()).is_err() || cut > end, "{cut}");
    }
    let nest: String = (0..70).map(|n| format!("L{n}: add.s32 %i, %i, 1;")).collect();
    let back: String = (0..70).rev().map(|n| format!("@%q bra L{n};")).collect();
    for (body, words) in [
        ("bra NOWHERE;", "line 5 of the PTX: there is no label `NOWHERE`"),
        ("é", "cannot stand in PTX"),
        (&"{".repeat(100_000), "braces"),
        (&(nest + &back), "nested"),
    ] {
        assert!(features(&module(body), "k", &launch()).unwrap_err().cause.contains(words));
    }
    assert!(entry_name("__global__ void k() {}", None).unwrap_err().cause.contains("not PTX"));
}
