//! The calls that are measured: each with its role in a profile, its arguments and its traffic.

use super::collectives::Collective::*;
use super::completion::Completion::{self, All, Any, One};
use super::traffic::Traffic::*;
use super::{Call, measure};
use crate::regions::Region;
use crate::wrapper::Wrapper;

macro_rules! call {
    ($name:literal $suffix:literal $role:literal $arguments:tt $traffic:expr) => {
        $crate::wrapper::wrap!(concat!("MPI_", $name, $suffix), $arguments, |real, arguments| {
            static CALL: Call = Call {
                region: Region::new(concat!("mpi,", $role, ",MPI_", $name)),
                traffic: $traffic,
                large: !$suffix.is_empty(),
            };
            measure(&CALL, real, arguments)
        })
    };
}

/// `+ "_c"` adds the form with large counts.
macro_rules! calls {
    ($($name:literal $(+ $large:literal)? $role:literal $arguments:tt $traffic:expr;)*) => {
        &[$(call!($name "" $role $arguments $traffic), $(call!($name $large $role $arguments $traffic),)?)*]
    };
}

pub static WRAPPERS: &[Wrapper] = calls! {
    "Init" "function" [a b] Init;
    "Init_thread" "function" [a b c d] Init;
    "Finalize" "function" [] Finalize;
    "Abort" "function" [a b] Abort;
    "Comm_dup" "function" [a b] Create;
    "Comm_dup_with_info" "function" [a b c] Create;
    "Comm_split" "function" [a b c d] Create;
    "Comm_split_type" "function" [a b c d e] Create;
    "Comm_create" "function" [a b c] Create;
    "Comm_create_group" "function" [a b c d] Create;
    "Comm_free" "function" [a] Destroy;
    "Comm_disconnect" "function" [a] Destroy;
    "Comm_spawn" "function" [a b c d e f g h] None;
    "Cart_create" "function" [a b c d e f] Create;
    "Cart_sub" "function" [a b c] Create;
    "Graph_create" "function" [a b c d e f] Create;
    "Dist_graph_create" "function" [a b c d e f g h i] Create;
    "Dist_graph_create_adjacent" "function" [a b c d e f g h i j] Create;
    "Intercomm_create" "function" [a b c d e f] Create;
    "Intercomm_merge" "function" [a b c] Create;
    "Send" + "_c" "point2point" [a b c d e f] Send;
    "Bsend" + "_c" "point2point" [a b c d e f] Send;
    "Ssend" + "_c" "point2point" [a b c d e f] Send;
    "Rsend" + "_c" "point2point" [a b c d e f] Send;
    "Isend" + "_c" "point2point" [a b c d e f g] SendStart;
    "Ibsend" + "_c" "point2point" [a b c d e f g] SendStart;
    "Issend" + "_c" "point2point" [a b c d e f g] SendStart;
    "Irsend" + "_c" "point2point" [a b c d e f g] SendStart;
    "Send_init" + "_c" "point2point" [a b c d e f g] SendLater;
    "Bsend_init" + "_c" "point2point" [a b c d e f g] SendLater;
    "Ssend_init" + "_c" "point2point" [a b c d e f g] SendLater;
    "Rsend_init" + "_c" "point2point" [a b c d e f g] SendLater;
    "Recv" + "_c" "point2point" [a b c d e f g] Receive;
    "Mrecv" + "_c" "point2point" [a b c d e] Read;
    "Irecv" + "_c" "point2point" [a b c d e f g] ReceiveStart;
    "Imrecv" + "_c" "point2point" [a b c d e] MatchedReceiveStart;
    "Recv_init" + "_c" "point2point" [a b c d e f g] ReceiveLater;
    "Sendrecv" + "_c" "point2point" [a b c d e f g h i j k l] SendReceive(10);
    "Sendrecv_replace" + "_c" "point2point" [a b c d e f g h i] SendReceive(7);
    "Isendrecv" + "_c" "point2point" [a b c d e f g h i j k l] Unknown;
    "Isendrecv_replace" + "_c" "point2point" [a b c d e f g h i] Unknown;
    "Psend_init" "point2point" [a b c d e f g h i] Unknown;
    "Precv_init" "point2point" [a b c d e f g h i] Unknown;
    "Probe" "point2point" [a b c d] Probe { tests: false };
    "Iprobe" "point2point" [a b c d e] Probe { tests: true };
    "Mprobe" "point2point" [a b c d e] MatchingProbe { tests: false };
    "Improbe" "point2point" [a b c d e f] MatchingProbe { tests: true };
    "Start" "point2point" [a] Start;
    "Startall" "point2point" [a b] StartAll;
    "Request_free" "point2point" [a] Free;
    "Wait" "point2point" [a b] Complete(One { tests: false });
    "Test" "point2point" [a b c] Complete(One { tests: true });
    "Waitall" "point2point" [a b c] Complete(All { tests: false });
    "Testall" "point2point" [a b c d] Complete(All { tests: true });
    "Waitany" "point2point" [a b c d] Complete(Any { tests: false });
    "Testany" "point2point" [a b c d e] Complete(Any { tests: true });
    "Waitsome" "point2point" [a b c d e] Complete(Completion::Some { tests: false });
    "Testsome" "point2point" [a b c d e] Complete(Completion::Some { tests: true });
    "Barrier" "barrier" [a] Collective(Barrier);
    "Ibarrier" "barrier" [a b] Collective(Barrier);
    "Bcast" + "_c" "one2all" [a b c d e] Collective(Bcast);
    "Ibcast" + "_c" "one2all" [a b c d e f] Collective(Bcast);
    "Bcast_init" "one2all" [a b c d e f g] Unknown;
    "Scatter" + "_c" "one2all" [a b c d e f g h] Collective(Scatter);
    "Iscatter" + "_c" "one2all" [a b c d e f g h i] Collective(Scatter);
    "Scatter_init" "one2all" [a b c d e f g h i j] Unknown;
    "Scatterv" + "_c" "one2all" [a b c d e f g h i] Collective(Scatterv);
    "Iscatterv" + "_c" "one2all" [a b c d e f g h i j] Collective(Scatterv);
    "Reduce" + "_c" "all2one" [a b c d e f g] Collective(Reduce);
    "Ireduce" + "_c" "all2one" [a b c d e f g h] Collective(Reduce);
    "Reduce_init" "all2one" [a b c d e f g h i] Unknown;
    "Gather" + "_c" "all2one" [a b c d e f g h] Collective(Gather);
    "Igather" + "_c" "all2one" [a b c d e f g h i] Collective(Gather);
    "Gather_init" "all2one" [a b c d e f g h i j] Unknown;
    "Gatherv" + "_c" "all2one" [a b c d e f g h i] Collective(Gatherv);
    "Igatherv" + "_c" "all2one" [a b c d e f g h i j] Collective(Gatherv);
    "Allreduce" + "_c" "all2all" [a b c d e f] Collective(Allreduce);
    "Iallreduce" + "_c" "all2all" [a b c d e f g] Collective(Allreduce);
    "Allreduce_init" "all2all" [a b c d e f g h] Unknown;
    "Allgather" + "_c" "all2all" [a b c d e f g] Collective(Allgather);
    "Iallgather" + "_c" "all2all" [a b c d e f g h] Collective(Allgather);
    "Allgather_init" "all2all" [a b c d e f g h i] Unknown;
    "Allgatherv" + "_c" "all2all" [a b c d e f g h] Collective(Allgatherv);
    "Iallgatherv" + "_c" "all2all" [a b c d e f g h i] Collective(Allgatherv);
    "Allgatherv_init" "all2all" [a b c d e f g h i j] Unknown;
    "Alltoall" + "_c" "all2all" [a b c d e f g] Collective(Alltoall);
    "Ialltoall" + "_c" "all2all" [a b c d e f g h] Collective(Alltoall);
    "Alltoall_init" "all2all" [a b c d e f g h i] Unknown;
    "Alltoallv" + "_c" "all2all" [a b c d e f g h i] Collective(Alltoallv);
    "Ialltoallv" + "_c" "all2all" [a b c d e f g h i j] Collective(Alltoallv);
    "Alltoallv_init" "all2all" [a b c d e f g h i j k] Unknown;
    "Alltoallw" + "_c" "all2all" [a b c d e f g h i] Collective(Alltoallw);
    "Ialltoallw" + "_c" "all2all" [a b c d e f g h i j] Collective(Alltoallw);
    "Reduce_scatter" + "_c" "all2all" [a b c d e f] Collective(ReduceScatter);
    "Ireduce_scatter" + "_c" "all2all" [a b c d e f g] Collective(ReduceScatter);
    "Reduce_scatter_block" + "_c" "all2all" [a b c d e f] Collective(ReduceScatterBlock);
    "Ireduce_scatter_block" + "_c" "all2all" [a b c d e f g] Collective(ReduceScatterBlock);
    "Scan" + "_c" "other collective" [a b c d e f] Collective(Scan);
    "Iscan" + "_c" "other collective" [a b c d e f g] Collective(Scan);
    "Exscan" + "_c" "other collective" [a b c d e f] Collective(Exscan);
    "Iexscan" + "_c" "other collective" [a b c d e f g] Collective(Exscan);
    "Neighbor_allgather" "all2all" [a b c d e f g] Unknown;
    "Ineighbor_allgather" "all2all" [a b c d e f g h] Unknown;
    "Neighbor_allgatherv" "all2all" [a b c d e f g h] Unknown;
    "Ineighbor_allgatherv" "all2all" [a b c d e f g h i] Unknown;
    "Neighbor_alltoall" "all2all" [a b c d e f g] Unknown;
    "Ineighbor_alltoall" "all2all" [a b c d e f g h] Unknown;
    "Neighbor_alltoallv" "all2all" [a b c d e f g h i] Unknown;
    "Ineighbor_alltoallv" "all2all" [a b c d e f g h i j] Unknown;
    "Neighbor_alltoallw" "all2all" [a b c d e f g h i] Unknown;
    "Ineighbor_alltoallw" "all2all" [a b c d e f g h i j] Unknown;
    "Put" + "_c" "rma" [a b c d e f g h] Put(3);
    "Rput" + "_c" "rma" [a b c d e f g h i] Put(3);
    "Accumulate" + "_c" "rma" [a b c d e f g h i] Put(3);
    "Raccumulate" + "_c" "rma" [a b c d e f g h i j] Put(3);
    "Get" + "_c" "rma" [a b c d e f g h] Get;
    "Rget" + "_c" "rma" [a b c d e f g h i] Get;
    "Get_accumulate" "rma" [a b c d e f g h i j k l] Unknown;
    "Fetch_and_op" "rma" [a b c d e f g] Unknown;
    "Compare_and_swap" "rma" [a b c d e f g] Unknown;
    "Win_create" "rma" [a b c d e f] None;
    "Win_allocate" "rma" [a b c d e f] None;
    "Win_allocate_shared" "rma" [a b c d e f] None;
    "Win_lock" "rma" [a b c d] None;
    "Win_create_dynamic" "rma" [a b c] None;
    "Win_post" "rma" [a b c] None;
    "Win_start" "rma" [a b c] None;
    "Win_fence" "rma" [a b] None;
    "Win_unlock" "rma" [a b] None;
    "Win_lock_all" "rma" [a b] None;
    "Win_flush" "rma" [a b] None;
    "Win_flush_local" "rma" [a b] None;
    "Win_free" "rma" [a] None;
    "Win_complete" "rma" [a] None;
    "Win_wait" "rma" [a] None;
    "Win_unlock_all" "rma" [a] None;
    "Win_flush_all" "rma" [a] None;
    "Win_flush_local_all" "rma" [a] None;
    "File_open" "file_io metadata" [a b c d e] None;
    "File_close" "file_io metadata" [a] None;
    "File_sync" "file_io metadata" [a] None;
    "File_delete" "file_io metadata" [a b] None;
    "File_set_size" "file_io metadata" [a b] None;
    "File_preallocate" "file_io metadata" [a b] None;
    "File_set_view" "file_io metadata" [a b c d e f] None;
    "File_seek" "file_io metadata" [a b c] None;
    "File_seek_shared" "file_io metadata" [a b c] None;
    "File_read" + "_c" "file_io" [a b c d e] Read;
    "File_read_all" + "_c" "file_io" [a b c d e] Read;
    "File_read_shared" + "_c" "file_io" [a b c d e] Read;
    "File_read_ordered" + "_c" "file_io" [a b c d e] Read;
    "File_read_at" + "_c" "file_io" [a b c d e f] Read;
    "File_read_at_all" + "_c" "file_io" [a b c d e f] Read;
    "File_iread" + "_c" "file_io" [a b c d e] ReadStart;
    "File_iread_all" + "_c" "file_io" [a b c d e] ReadStart;
    "File_iread_shared" + "_c" "file_io" [a b c d e] ReadStart;
    "File_iread_at" + "_c" "file_io" [a b c d e f] ReadStart;
    "File_iread_at_all" + "_c" "file_io" [a b c d e f] ReadStart;
    "File_write" + "_c" "file_io" [a b c d e] Write(2);
    "File_write_all" + "_c" "file_io" [a b c d e] Write(2);
    "File_write_shared" + "_c" "file_io" [a b c d e] Write(2);
    "File_write_ordered" + "_c" "file_io" [a b c d e] Write(2);
    "File_iwrite" + "_c" "file_io" [a b c d e] Write(2);
    "File_iwrite_all" + "_c" "file_io" [a b c d e] Write(2);
    "File_iwrite_shared" + "_c" "file_io" [a b c d e] Write(2);
    "File_write_at" + "_c" "file_io" [a b c d e f] Write(3);
    "File_write_at_all" + "_c" "file_io" [a b c d e f] Write(3);
    "File_iwrite_at" + "_c" "file_io" [a b c d e f] Write(3);
    "File_iwrite_at_all" + "_c" "file_io" [a b c d e f] Write(3);
    "File_read_all_begin" + "_c" "file_io" [a b c d] None;
    "File_read_ordered_begin" + "_c" "file_io" [a b c d] None;
    "File_read_at_all_begin" + "_c" "file_io" [a b c d e] None;
    "File_read_all_end" "file_io" [a b c] Read;
    "File_read_at_all_end" "file_io" [a b c] Read;
    "File_read_ordered_end" "file_io" [a b c] Read;
    "File_write_all_begin" + "_c" "file_io" [a b c d] Write(2);
    "File_write_ordered_begin" + "_c" "file_io" [a b c d] Write(2);
    "File_write_at_all_begin" + "_c" "file_io" [a b c d e] Write(3);
    "File_write_all_end" "file_io" [a b c] None;
    "File_write_at_all_end" "file_io" [a b c] None;
    "File_write_ordered_end" "file_io" [a b c] None;
};
