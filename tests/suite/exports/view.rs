//! `urscope view`.

use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::{fs, net::TcpStream, process::Stdio};

fn get(address: &str, path: &str) -> (String, Vec<u8>) {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
    write!(stream, "GET /{path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_end(&mut answer).unwrap();
    let body = answer.split_off(answer.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(answer).unwrap(), body)
}

#[test]
fn it_serves_only_the_trace_and_says_what_to_do_without_a_browser() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("tour.cpp")).ok();
    lab.urscope("export rec -o rec.pftrace").ok();
    let mut view = lab.urscope("view rec --port 0");
    view.env_remove("BROWSER").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
    let mut child = view.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut advice = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_has(&advice.next().unwrap().unwrap(), "open that address in a browser");

    let (address, path) = url.strip_prefix("https://ui.perfetto.dev/#!/?url=http://").unwrap().split_once('/').unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    for other in ["", "rec.pftrace", "trace.pftrace", &format!("{path}/../../rec")] {
        assert_has(&get(address, other).0, " 404 ");
    }
    let (head, body) = get(address, path);
    assert_has(&head, "Access-Control-Allow-Origin: https://ui.perfetto.dev\r\n");
    assert!(body == fs::read(lab.path("rec.pftrace")).unwrap());
    assert!(child.wait().unwrap().success());
}

#[test]
#[ignore = "needs Chromium and Perfetto: cargo xtask test --all"]
fn perfettos_page_opens_its_address() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("tour.cpp")).ok();
    let Some(answers) = lab.perfetto("rec", &["select count(*) from slice where category = 'ur.call'"]) else { return };
    assert_eq!(answers[0][0][0], lab.calls().len());
}

#[test]
fn it_serves_the_reports_page_too() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("tour.cpp")).ok();
    let mut view = lab.urscope("view rec --report --port 0");
    view.env_remove("BROWSER").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
    let mut child = view.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let (head, body) = get(address, path);
    assert!(head.contains("text/html") && !head.contains("Access-Control"), "{head}");
    assert!(body == lab.urscope("report rec --format html").ok().out.into_bytes() && child.wait().unwrap().success());
}
