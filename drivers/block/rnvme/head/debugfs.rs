// SPDX-License-Identifier: GPL-2.0

//! A head's file in debugfs, which says why each path is or is not chosen.

use super::{
    Head,
    Path, //
};
use crate::base::AsDisplay;
use kernel::{
    seq_file::SeqFile,
    seq_print,
    sync::atomic::Relaxed, //
};
use kernel_ext::{
    debugfs::File,
    numa::Node, //
};
use nvme_proto::multipath::{
    Condition,
    IoPolicy, //
};

pub(crate) static DEBUGFS_FILES: &[File<Head>] = &[File {
    name: c"paths",
    show: show_paths,
    store: None,
}];

fn show_paths(head: &Head, out: &SeqFile) {
    let (paths, policy) = (head.paths.read(), head.id().subsystem.io_policy());
    let best = paths.best(Node::ANY).map(Path::condition);
    seq_print!(out, "policy: {}\n", policy.name());
    for path in paths.iter() {
        let condition = path.condition();
        seq_print!(out, "{}: ", path.namespace.io);
        if !condition.is_usable() {
            seq_print!(out, "unusable: {}\n", AsDisplay(condition));
        } else if Some(condition) > best {
            seq_print!(out, "not chosen: {}\n", AsDisplay(condition));
        } else {
            show_choice(path, policy, out);
            if condition != Condition::GOOD {
                seq_print!(out, " (no path is better: {})", AsDisplay(condition));
            }
            seq_print!(out, "\n");
        }
    }
}

/// Says what `policy` does with a path whose condition is as good as any.
fn show_choice(path: &Path, policy: IoPolicy, out: &SeqFile) {
    let nodes = path.namespace.numa_nodes();
    match policy {
        IoPolicy::Numa if nodes.0.clone().next().is_none() => {
            seq_print!(out, "not chosen: each node has another path as near");
        }
        IoPolicy::Numa => seq_print!(out, "chosen for the nodes {}", AsDisplay(nodes)),
        IoPolicy::RoundRobin => seq_print!(out, "chosen in turn"),
        IoPolicy::QueueDepth => {
            let depth = path.namespace.io.core.queue_depth.load(Relaxed);
            seq_print!(out, "chosen when least busy, with {} in flight", depth);
        }
    }
}
