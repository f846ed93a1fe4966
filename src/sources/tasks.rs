//! Starting and stopping the tasks of wired sources.

use foldhash::HashMap;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::device::{Device, Shared};
use super::outlet::{Outlet, OutletId};
use crate::decode::{Arrival, Received};

/// A task for each port or bus. They end when this is dropped.
pub struct Tasks {
    running: Vec<Task>,
    /// For each running device, its place among the wired sources. A reload may change that.
    places: HashMap<OutletId, usize>,
    next_id: u64,
    shared: Shared,
    sender: mpsc::Sender<(OutletId, Received)>,
    receiver: mpsc::Receiver<(OutletId, Received)>,
}

struct Task {
    devices: Vec<Device>,
    outlets: Vec<OutletId>,
    handle: JoinHandle<()>,
}

impl Tasks {
    const QUEUE: usize = 256;

    pub fn start(devices: &[Device]) -> Tasks {
        let (sender, receiver) = mpsc::channel(Tasks::QUEUE);
        let (running, places, shared) = Default::default();
        let mut tasks = Tasks { running, places, next_id: 0, shared, sender, receiver };
        tasks.update(devices);
        tasks
    }

    /// Brings the tasks in line with `devices`. One whose devices are unchanged is not disturbed.
    pub fn update(&mut self, devices: &[Device]) {
        let groups = grouped_by_line(devices);
        // Tasks that end are stopped first, so that their ports are free for those that begin.
        let mut kept = std::mem::take(&mut self.running);
        kept.retain(|task| {
            groups.iter().any(|places| places.iter().map(|&at| &devices[at]).eq(&task.devices))
        });
        self.places.clear();
        for places in groups {
            let wanted: Vec<_> = places.iter().map(|&place| devices[place].clone()).collect();
            let task = match kept.iter().position(|task| task.devices == wanted) {
                Some(at) => kept.swap_remove(at),
                None => self.spawn(wanted),
            };
            self.places.extend(task.outlets.iter().copied().zip(places));
            self.running.push(task);
        }
    }

    fn spawn(&mut self, devices: Vec<Device>) -> Task {
        let outlets: Vec<_> = (self.next_id..).take(devices.len()).map(OutletId).collect();
        self.next_id += devices.len() as u64;
        let opened = outlets.iter().map(|&id| Outlet::new(id, self.sender.clone()));
        let handle = tokio::spawn(Device::serve(
            devices.iter().cloned().zip(opened).collect(),
            &mut self.shared,
        ));
        Task { devices, outlets, handle }
    }

    /// Waits for what a source delivers next. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Arrival {
        loop {
            // The channel never closes, since `self` has a sender.
            if let Some(arrival) = self.receiver.recv().await.and_then(|sent| self.place(sent)) {
                return arrival;
            }
        }
    }

    /// What has been delivered already, if anything.
    pub fn try_next(&mut self) -> Option<Arrival> {
        self.receiver.try_recv().ok().and_then(|sent| self.place(sent))
    }

    /// None for what a task sent just before it was stopped.
    fn place(&self, (id, received): (OutletId, Received)) -> Option<Arrival> {
        Some(Arrival { source: *self.places.get(&id)?, received })
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// The places of the devices, with those that share a line together.
fn grouped_by_line(devices: &[Device]) -> Vec<Vec<usize>> {
    let (mut groups, mut shared) = (Vec::new(), HashMap::<_, Vec<_>>::default());
    for (place, device) in devices.iter().enumerate() {
        match device.line() {
            Some(line) => shared.entry(line).or_default().push(place),
            None => groups.push(vec![place]),
        }
    }
    groups.extend(shared.into_values());
    groups
}
