//! `urscope view`. Perfetto's page fetches the trace from a server here, so nothing is uploaded.

use crate::output::say;
use crate::reading::{Reading, mention_gaps, with_progress};
use anyhow::{Context, Result, anyhow, ensure};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs, io::Read, thread};
use tiny_http::{Header, Method, Response, Server};
use ur_trace::{Timeline, export::perfetto};

/// Open a recording in Perfetto, in the browser
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  urscope view app.rec\n  urscope view job.rec --rank 3 --from 2s --to 3s")]
pub struct View {
    #[command(flatten)]
    reading: Reading,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    /// The address of Perfetto's page, if you host your own
    #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev")]
    ui: String,
    /// The port to serve the trace on. ui.perfetto.dev may fetch from no other than the default
    #[arg(long, default_value_t = 9001)]
    port: u16,
}

/// The user's choice, or else the desktop's, if there is a desktop.
fn open_browser(url: &str) -> bool {
    let is_set = |name| env::var_os(name).filter(|value| !value.is_empty());
    let browser = is_set("BROWSER").or(is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).map(|_| "xdg-open".into()));
    browser.is_some_and(|browser| {
        Command::new(browser).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).status().is_ok_and(|it| it.success())
    })
}

impl View {
    pub fn run(self) -> Result<ExitCode> {
        let ui = self.ui.trim().trim_end_matches('/');
        let is_address =
            ui.is_ascii() && ["http://", "https://"].iter().any(|scheme| ui.to_lowercase().starts_with(scheme));
        ensure!(is_address, "--ui takes an address that starts with http:// or https://");
        let origin = ui.splitn(4, '/').take(3).collect::<Vec<_>>().join("/").to_lowercase();
        let (recording, filter) = self.reading.open()?;
        ensure!(recording.size() > 0, "there is nothing to show. {}", recording.gaps().join(". "));
        let server = Server::http(("127.0.0.1", self.port)).map_err(|error| {
            anyhow!("cannot serve on port {}: {error}. Is another `urscope view` running?", self.port)
        })?;
        let port = server.server_addr().to_ip().map_or(self.port, |address| address.port());

        // The file has no name, so Ctrl-C leaves nothing behind.
        let write = || {
            let mut trace = tempfile::tempfile()?;
            perfetto::write(&Timeline::new(&recording, &filter), &mut trace).map(|()| trace)
        };
        let mut trace = with_progress(&recording, write)
            .with_context(|| format!("cannot write the trace in {}", env::temp_dir().display()))?;
        mention_gaps(&recording);

        // Other users of this machine can reach the port, but cannot guess the path.
        let mut secret = [0; 16];
        fs::File::open("/dev/urandom")?.read_exact(&mut secret)?;
        let path = format!("/{:032x}/trace.pftrace", u128::from_le_bytes(secret));
        let url = format!("{ui}/#!/?url=http://127.0.0.1:{port}{path}");
        println!("{url}");
        thread::spawn(move || {
            if self.no_browser || !open_browser(&url) {
                say(&format!(
                    "open that address in a browser. From another machine, first run there: ssh -N -L {port}:127.0.0.1:{port} {}",
                    ur_host::start(false).host
                ));
                say("or copy a file that Perfetto opens: urscope export REC -o trace.pftrace");
            }
        });

        for request in server.incoming_requests() {
            let allowed = [("Access-Control-Allow-Origin", &*origin), ("Access-Control-Allow-Private-Network", "true")];
            let headers: Vec<_> =
                allowed.iter().filter_map(|(name, value)| Header::from_bytes(*name, *value).ok()).collect();
            match (request.url() == path, request.method()) {
                (true, Method::Get) => {
                    std::io::Seek::rewind(&mut trace)?;
                    let response =
                        Response::new(200.into(), headers, &trace, Some(trace.metadata()?.len() as usize), None);
                    if request.respond(response).is_ok() {
                        break;
                    }
                }
                (true, Method::Options) => {
                    _ = request.respond(Response::new(204.into(), headers, std::io::empty(), Some(0), None))
                }
                _ => _ = request.respond(Response::empty(404)),
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
