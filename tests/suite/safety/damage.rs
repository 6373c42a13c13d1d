//! Recordings that are cut or corrupted.

use super::*;
use std::{collections::HashSet, fs, os::unix::fs::PermissionsExt, path::Path};
use ur_trace::{Event, Filter, Recording, Timeline, export, format::notes::Note};

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Each call's id and arguments, and the damage that was named. Every writer is run too.
fn read(folder: &Path) -> (HashSet<Vec<u8>>, Vec<String>) {
    let (recording, filter, mut calls) = (Recording::open(folder).unwrap(), Filter::default(), HashSet::new());
    let timeline = Timeline::new(&recording, &filter);
    export::chrome::write(&timeline, &mut std::io::sink()).unwrap();
    export::stream(&timeline, None, &mut std::io::sink(), |out, event| {
        if let Event::Call(call) = &event {
            let mut json = Vec::new();
            ur_trace::args::json::Json(&mut json).number(call.id).args(&call.args());
            calls.extend(call.end.map(|_| json));
        }
        export::text::push(out, event);
    })
    .unwrap();
    (calls, recording.damage.list())
}

/// Damages one file at a time, in many ways, and checks what is read.
fn damage_each(folder: &Path, check: impl Fn(&Path, &HashSet<Vec<u8>>, &[String])) {
    let mut random = fastrand::Rng::with_seed(5);
    for file in files(folder) {
        let intact = fs::read(&file).unwrap();
        let used = intact.iter().rposition(|&byte| byte != 0).map_or(intact.len(), |last| last + 1);
        for round in 0..if file.extension().is_some_and(|extension| extension == "json") { 6 } else { 60 } {
            // Headers are small, and get a share of their own.
            let (mut bytes, at) = (intact.clone(), random.usize(..if round % 2 == 0 { used } else { used.min(128) }));
            match round % 3 {
                0 => bytes.truncate(at),
                1 => bytes[at] ^= 1 << random.u8(..8),
                _ => bytes[at..].iter_mut().take(random.usize(1..64)).for_each(|byte| *byte = !*byte),
            }
            fs::write(&file, bytes).unwrap();
            let (calls, damage) = read(folder);
            check(&file, &calls, &damage);
        }
        fs::write(&file, intact).unwrap();
    }
}

#[test]
fn a_packed_recording_gives_what_is_intact_and_names_the_rest() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("ordeals.cpp")).args(["count", "5000"]).ok();
    let (whole, none) = read(&lab.path("rec"));
    assert!(whole.len() > 5000 && none.is_empty());
    let partly_read = std::cell::Cell::new(0);
    damage_each(&lab.path("rec"), |file, calls, damage| {
        assert!(calls.is_subset(&whole), "{file:?} gave calls that were never made");
        assert!(calls.len() == whole.len() || (file.ends_with("packed") && !damage.is_empty()), "{file:?}: {damage:?}");
        partly_read.set(partly_read.get() + usize::from((1..whole.len()).contains(&calls.len())));
    });
    assert!(partly_read.get() > 30);
}

#[test]
fn a_raw_recording_never_breaks_the_reader() {
    let lab = Lab::latest();
    let mut command = lab.preloaded(lab.sycl("tour.cpp"));
    command.env("URSCOPE_SINK", "record").env("URSCOPE_OUTPUT", "rec").env("URSCOPE_SYCL", "1").ok();
    let whole = read(&lab.path("rec")).0.len();
    damage_each(&lab.path("rec"), |file, calls, damage| {
        // Raw extents have no checksum, so only a cut is sure to be noticed.
        let is_cut = (1..16 << 10).contains(&fs::metadata(file).unwrap().len());
        assert!(calls.len() == whole || !is_cut || !damage.is_empty(), "{file:?} lost calls in silence");
        assert!(calls.len() == whole || file.extension().is_some_and(|extension| extension == "raw"), "{file:?}");
    });
}

#[test]
fn the_command_names_damage_and_refuses_a_newer_format() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("ordeals.cpp")).args(["count", "5000"]).ok();
    for file in files(&lab.path("rec")).iter().chain([&lab.path("rec")]) {
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
    let packed = files(&lab.path("rec")).into_iter().find(|file| file.ends_with("packed")).unwrap();
    let len = fs::metadata(&packed).unwrap().len();
    fs::File::options().write(true).open(&packed).unwrap().set_len(len - 1).unwrap();
    let printed = lab.urscope("print rec").ok();
    assert!(printed.out.lines().count() > 1000);
    assert_has(&printed.err, &format!("/packed: it has {} of its {len} bytes", len - 1));
    assert_has(&lab.urscope("report rec").ok().out, "The recording is not complete:\n  damaged: ");

    let newer = ur_trace::format::notes::Start { format: 3, ..Default::default() };
    fs::write(lab.path("rec/notes"), Note::Run(newer).line()).unwrap();
    assert_has(
        &lab.urscope("print rec").exits(2).err,
        "it has format version 3, and this urscope reads up to 2: upgrade",
    );
}
