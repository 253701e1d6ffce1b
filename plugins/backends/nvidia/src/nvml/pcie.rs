//! PCIe traffic of a GPU without GPM. NVML sleeps 20 ms for each direction, so a thread asks.

use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use nvml_wrapper::enum_wrappers::device::PcieUtilCounter::{Receive, Send};
use nvml_wrapper::error::NvmlError;

const SHORTEST: Duration = Duration::from_millis(900);

type Rates = Result<Vec<(&'static str, f64)>, NvmlError>;

pub struct Pcie {
    questions: SyncSender<()>,
    answers: Receiver<Rates>,
    asked: Option<Instant>,
}

impl Pcie {
    pub fn start(uuid: String) -> Option<Self> {
        let ((questions, asked), (answer, answers)) = (sync_channel(1), channel());
        let device = super::library().ok()?.device_by_uuid(uuid).ok()?;
        let work = move || {
            let rate =
                |(column, way)| Ok((column, f64::from(device.pcie_throughput(way)?) * 1024.0));
            for () in asked {
                let rates = [("PCIeIn", Receive), ("PCIeOut", Send)].into_iter().map(rate);
                let _ = answer.send(rates.collect());
            }
        };
        std::thread::Builder::new().name("pcie".into()).spawn(work).ok()?;
        Some(Self { questions, answers, asked: None })
    }

    /// Gives what was measured after the previous call, and asks again.
    pub fn read(&mut self, is_last: bool) -> Rates {
        let rates = self.answers.try_recv().unwrap_or(Ok(Vec::new()));
        if !is_last && self.asked.is_none_or(|asked| asked.elapsed() > SHORTEST) {
            self.asked = Some(Instant::now());
            let _ = self.questions.try_send(());
        }
        rates
    }
}
