"""Small tables in the layouts that the vendors' tools write."""

GEMM = "void gemm<float, 4>(float*, int)"

KERNEL_TRACE = f"""\
"Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id","Kernel_Id","Kernel_Name",\
"Correlation_Id","Start_Timestamp","End_Timestamp","LDS_Block_Size","Scratch_Size","VGPR_Count",\
"Accum_VGPR_Count","SGPR_Count","Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z",\
"Grid_Size_X","Grid_Size_Y","Grid_Size_Z"
"KERNEL_DISPATCH","Agent 2",1,5,70,2,9,"scale.kd",12,1766000000000050123,1766000000000070123,\
0,0,8,0,16,64,1,1,1000,1,1
"KERNEL_DISPATCH","Agent 2",1,4,70,1,8,"{GEMM}",11,1766000000000010123,1766000000000040123,\
2048,16,96,32,48,16,16,1,1024,512,1
"""

AGENT_INFO = """\
"Node_Id","Logical_Node_Id","Agent_Type","Cu_Count","Name","Product_Name"
0,0,"CPU",64,"EPYC","EPYC"
3,2,"GPU",304,"gfx942","AMD Instinct MI300X"
"""

COUNTERS = f"""\
"Correlation_Id","Dispatch_Id","Agent_Id","Queue_Id","Process_Id","Thread_Id","Grid_Size",\
"Kernel_Id","Kernel_Name","Workgroup_Size","LDS_Block_Size","Scratch_Size","VGPR_Count",\
"Accum_VGPR_Count","SGPR_Count","Counter_Name","Counter_Value","Start_Timestamp","End_Timestamp"
1,1,"Agent 2",1,70,70,4096,8,"{GEMM}",256,0,0,8,0,16,"SQ_WAVES",64.000000,9000,9500
1,1,"Agent 2",1,70,70,4096,8,"{GEMM}",256,0,0,8,0,16,"VALUBusy",12.500000,9000,9500
2,2,"Agent 2",1,70,70,128,9,"scale",64,0,0,8,0,16,"SQ_WAVES",2.00000000e+00,1000,1200
"""

COPIES = """\
"Kind","Direction","Stream_Id","Source_Agent_Id","Destination_Agent_Id","Correlation_Id",\
"Start_Timestamp","End_Timestamp"
"MEMORY_COPY","MEMORY_COPY_HOST_TO_DEVICE",3,"Agent 0","Agent 2",5,1200,3000
"MEMORY_COPY","MEMORY_COPY_DEVICE_TO_HOST",3,"Agent 2","Agent 0",6,4000,4500
"""

CALLS = """\
"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"
"MARKER_CORE_RANGE_API","step",70,71,1,500,9000
"HIP_RUNTIME_API","hipLaunchKernel",70,71,2,1000,1100
"HIP_RUNTIME_API","hipMemcpyAsync",70,71,3,1200,1300
"HIP_RUNTIME_API","hipMemcpy",70,71,4,2000,3000
"HIP_RUNTIME_API","hipDeviceSynchronize",70,71,5,4000,8000
"""

_NOT_ISSUED = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_"
SAMPLES = f"""\
"Sample_Timestamp","Exec_Mask","Dispatch_Id","Instruction","Instruction_Comment","Correlation_Id",\
"Wave_Issued_Instruction","Instruction_Type","Stall_Reason","Wave_Count"
10,{2**64 - 1},1,"s_waitcnt vmcnt(0)","/src/gemm.hip:12",11,0,"NO_INST","{_NOT_ISSUED}WAITCNT",4
20,{2**64 - 1},1,"s_waitcnt vmcnt(0)","/src/gemm.hip:12",11,0,"NO_INST","{_NOT_ISSUED}WAITCNT",4
30,255,1,"v_add_f32 v0, v1, v2","/src/gemm.hip:14",11,1,"VALU","{_NOT_ISSUED}OTHER_WAIT",4
40,255,2,"","Unrecognized code object id, physical virtual address of PC:4096",12,0,"NO_INST",\
"{_NOT_ISSUED}BARRIER_WAIT",4
"""

ROCPROF_1 = f"""\
Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,arch_vgpr,accum_vgpr,sgpr,\
wave_size,sig,obj,Wavefronts,L2CacheHit,DispatchNs,BeginNs,EndNs,CompleteNs
0,"{GEMM} [clone .kd]",1,0,0,70,70,65536,256,512,0,20,4,16,64,0x0,0x7f00,1024,87.5,90,100,2600,2700
"""

ROCPROF_2 = f"""\
Dispatch_ID,GPU_ID,Queue_ID,PID,TID,Grid_Size,Workgroup_Size,LDS_Per_Workgroup,\
Scratch_Per_Workitem,Arch_VGPR,Accum_VGPR,SGPR,Wave_Size,Kernel_Name,Start_Timestamp,\
End_Timestamp,Correlation_ID,Wavefronts,L2CacheHit

0,1,0,70,70,65536,256,512,0,20,4,16,64,"{GEMM} (.kd)",100,2600,0,1024.000000,87.500000
"""

_NCU_HEADER = (
    '"ID","Process ID","Process Name","Host Name","Kernel Name","Context","Stream","Block Size",'
    '"Grid Size","Device","CC",'
)
_FIRST = f'"0","70","python","127.0.0.1","{GEMM}","1","7","(256, 1, 1)","(264, 4, 1)","0","9.0",'
_SECOND = '"1","70","python","127.0.0.1","scale","1","7","(64, 1, 1)","(2, 1, 1)","0","9.0",'
NCU_DETAILS = f"""\
==PROF== Connected to process 70 (/usr/bin/python)
{_NCU_HEADER}"Section Name","Metric Name","Metric Unit","Metric Value","Rule Name","Rule Type"
{_FIRST}"Speed Of Light","Duration","usecond","1,250.50",
{_FIRST}"Speed Of Light","Memory Throughput","%","61.25",
{_FIRST}"SpeedOfLight","","","","SOLBottleneck","OPT"
{_FIRST}"Memory Workload Analysis","Memory Throughput","Gbyte/second","1.50",
{_FIRST}"Instruction Statistics","Executed Instructions","inst","4,096",
{_FIRST}"Launch Statistics","Function Cache Configuration","","CachePreferNone",
{_FIRST}"Launch Statistics","Registers Per Thread","register/thread","64",
{_FIRST}"Launch Statistics","Static Shared Memory Per Block","Kbyte/block","2",
{_FIRST}"Launch Statistics","Dynamic Shared Memory Per Block","byte/block","48",
{_FIRST}"Launch Statistics","# SMs","SM","132",
{_SECOND}"Speed Of Light","Duration","ns","2,048",
"""

NCU_RAW = f"""\
{_NCU_HEADER}"device__attribute_display_name","dram__bytes.sum","gpu__time_duration.sum",\
"launch__registers_per_thread","sm__cycles_elapsed.max"
"","","","","","","","","","","","","Mbyte","us","register/thread","cycle"
{_FIRST}"NVIDIA H100","1.50","1,250.50","64","2,000,000"
{_SECOND}"NVIDIA H100","n/a","2.25","16","3,500"
"""

OCCUPANCY = """\
# ProfilerVersion=5.6.7262
# Application=/bin/sample
# ApplicationArgs=-x "a,b
# ListSeparator=,
# KernelCount=3
Thread ID,Kernel Name,Device Name,Number of compute units,Max. number of wavefronts per CU,\
Max. number of work-group per CU,Max. number of VGPR,Max. number of SGPR,Max. amount of LDS,\
Number of VGPR used,Number of SGPR used,Amount of LDS used,Size of wavefront,Work-group size,\
Wavefronts per work-group,Max work-group size,Max wavefronts per work-group,Global work size,\
Maximum global work size,Nbr VGPR-limited waves,Nbr SGPR-limited waves,Nbr LDS-limited waves,\
Nbr of WG-limited waves,Kernel occupancy,Graphics IP Version,Number of SIMDs per CU
70,tile<4&comma; 4>,gfx900,64,40,16,256,102,65536,64,20,0,64,256,4,256,4,4096,16777216,\
16,40,40,40,40,9,4
70,sum,Fiji,64,40,16,256,102,65536,8,20,12288,64,64,1,256,4,6400,16777216,40,40,5,40,12.5,8,4
70,odd,Fiji,64,40,16,256,102,65536,8,20,0,64,0,0,256,4,0,16777216,0,0,0,0,-100,8,4
"""

ALL = {
    "kernel_trace": KERNEL_TRACE,
    "counters": COUNTERS,
    "copies": COPIES,
    "calls": CALLS,
    "samples": SAMPLES,
    "rocprof_1": ROCPROF_1,
    "rocprof_2": ROCPROF_2,
    "ncu_details": NCU_DETAILS,
    "ncu_raw": NCU_RAW,
    "occupancy": OCCUPANCY,
}
