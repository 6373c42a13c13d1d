//! `urscope view`. Perfetto's page fetches the trace from a server here, so nothing is uploaded.

use crate::output::say;
use crate::reading::{Reading, mention_gaps, with_progress};
use crate::report::html;
use anyhow::{Context, Result, anyhow, ensure};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs, io::Read, thread};
use tiny_http::{Header, Method, Response, Server};
use ur_analysis::{check::Outcome, report::Summary};
use ur_trace::{Timeline, export::perfetto};

/// Open a recording in the browser: in Perfetto, or as the report's page
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  urscope view app.rec\n  urscope view --report app.rec\n  urscope view job.rec --rank 3 --from 2s --to 3s"
)]
pub struct View {
    #[command(flatten)]
    reading: Reading,
    /// Open the report's page, with the findings of `check`, in place of Perfetto
    #[arg(long, aliases = ["page", "html"])]
    report: bool,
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
        Command::new(browser)
            .arg(url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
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
            let timeline = Timeline::new(&recording, &filter);
            if self.report {
                let (summary, outcome) = (Summary::of(&timeline, None), Outcome::of(&recording, &filter, &[]));
                html::write(&summary, &outcome, &mut trace)?;
            } else {
                perfetto::write(&timeline, &mut trace)?;
            }
            anyhow::Ok(trace)
        };
        let mut trace = with_progress(&recording, write)
            .with_context(|| format!("cannot write the trace in {}", env::temp_dir().display()))?;
        mention_gaps(&recording);

        // Other users of this machine can reach the port, but cannot guess the path.
        let mut secret = [0; 16];
        fs::File::open("/dev/urandom")?.read_exact(&mut secret)?;
        let path = format!(
            "/{:032x}/{}",
            u128::from_le_bytes(secret),
            if self.report { "report.html" } else { "trace.pftrace" }
        );
        let own = format!("http://127.0.0.1:{port}{path}");
        let url = if self.report { own } else { format!("{ui}/#!/?url={own}") };
        println!("{url}");
        thread::spawn(move || {
            if self.no_browser || !open_browser(&url) {
                say(&format!(
                    "open that address in a browser. From another machine, first run there: ssh -N -L {port}:127.0.0.1:{port} {}",
                    ur_host::start(false).host
                ));
                say(match self.report {
                    true => "or copy the page: urscope report REC --format html > report.html",
                    false => "or copy a file that Perfetto opens: urscope export REC -o trace.pftrace",
                });
            }
        });

        for request in server.incoming_requests() {
            let allowed = [("Access-Control-Allow-Origin", &*origin), ("Access-Control-Allow-Private-Network", "true")];
            let allowed = if self.report { &[("Content-Type", "text/html; charset=utf-8")][..] } else { &allowed };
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
