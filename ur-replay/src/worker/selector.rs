//! `ONEAPI_DEVICE_SELECTOR`. UR's own reading of it numbers the devices of each platform, and users see the numbers of
//! `sycl-ls`, which count through a back end.

use anyhow::{Context, Result, ensure};

/// A device, as a selector names it.
pub struct Traits<'a> {
    pub backend: &'a str,
    /// Such as `gpu`.
    pub kind: &'a str,
    /// Among the devices of its back end.
    pub number: usize,
}

/// Whether a selector such as `opencl:gpu,0;!cuda:*` picks the device.
pub fn picks(selector: &str, device: &Traits) -> Result<bool> {
    let (mut is_picked, mut has_positive) = (false, false);
    for term in selector.to_lowercase().split(';').map(str::trim).filter(|term| !term.is_empty()) {
        let example =
            || format!("ONEAPI_DEVICE_SELECTOR has {term:?}, where a term such as opencl:cpu or cuda:0 belongs");
        let (backend, devices) = term.trim_start_matches('!').split_once(':').with_context(example)?;
        let mut is_named = false;
        // A replay takes a whole device for any of its parts.
        for name in devices.split(',').filter_map(|device| device.trim().split('.').next()) {
            ensure!(["*", "cpu", "gpu", "fpga"].contains(&name) || name.parse::<usize>().is_ok(), example());
            is_named |= name == "*" || name == device.kind || name.parse() == Ok(device.number);
        }
        let is_meant = is_named && ["*", device.backend].contains(&backend.trim().trim_start_matches("ext_oneapi_"));
        match term.starts_with('!') {
            true if is_meant => return Ok(false),
            true => {}
            false => (is_picked, has_positive) = (is_picked || is_meant, true),
        }
    }
    Ok(is_picked || !has_positive)
}

#[test]
fn selectors_as_people_type_them() {
    let picked = |selector| picks(selector, &Traits { backend: "opencl", kind: "cpu", number: 1 });
    for selector in ["", "*:*", "opencl:cpu", " OpenCL : 0, 1 ", "cuda:*;*:cpu", "!cuda:*", "opencl:1.*"] {
        assert!(picked(selector).unwrap(), "{selector}");
    }
    for selector in ["opencl:0", "*:gpu", "cuda:1", "*:*;!opencl:cpu"] {
        assert!(!picked(selector).unwrap(), "{selector}");
    }
    assert!(picked("cpu").is_err() && picked("opencl:fast").is_err());
}
