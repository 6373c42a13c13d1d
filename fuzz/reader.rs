//! Any bytes, as the ops of a thread, as spans and as the packed file, through the writers.
#![no_main]

use std::{fs, io::sink, sync::LazyLock};
use ur_trace::format::extent::{Header, MAGIC, SPANS};
use ur_trace::{Filter, Recording, Timeline, export, format};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let process = FOLDER.path().join("host-1-1.process");
    fs::create_dir_all(&process).unwrap();
    let schema = format::schema_id(ur_abi::RELEASES.last().unwrap().json);
    for thread in [0, SPANS] {
        let header = Header {
            magic: MAGIC,
            commit: 2 * (Header::SIZE + bytes.len()) as u64,
            schema,
            thread,
            ..Header::default()
        };
        fs::write(process.join(format!("{thread}-0.raw")), [bytemuck::bytes_of(&header), bytes].concat()).unwrap();
    }
    fs::write(process.join(format::PACKED), bytes).unwrap();
    let (Ok(recording), filter) = (Recording::open(FOLDER.path()), Filter::default()) else { return };
    let timeline = Timeline::new(&recording, &filter);
    export::chrome::write(&timeline, &mut sink()).unwrap();
    export::stream(&timeline, None, &mut sink(), export::text::push).unwrap();
});
