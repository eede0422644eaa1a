<!-- Generated example, not a real host: see scripts/generate_example_cpus.py. -->
<domainCapabilities>
  <domain>kvm</domain>
  <arch>x86_64</arch>
  <cpu>
    <mode name='host-passthrough' supported='yes'/>
    <mode name='host-model' supported='yes'>
      <model fallback='forbid'>EPYC-Rome</model>
      <vendor>AMD</vendor>
      <feature policy='require' name='amd-ssbd'/>
      <feature policy='require' name='arch-capabilities'/>
      <feature policy='require' name='hypervisor'/>
      <feature policy='require' name='ibrs'/>
      <feature policy='require' name='invtsc'/>
      <feature policy='require' name='lbrv'/>
      <feature policy='require' name='mds-no'/>
      <feature policy='require' name='pause-filter'/>
      <feature policy='require' name='pfthreshold'/>
      <feature policy='require' name='pschange-mc-no'/>
      <feature policy='require' name='rdctl-no'/>
      <feature policy='require' name='skip-l1dfl-vmentry'/>
      <feature policy='require' name='spec-ctrl'/>
      <feature policy='require' name='ssbd'/>
      <feature policy='require' name='stibp'/>
      <feature policy='require' name='tsc-deadline'/>
      <feature policy='require' name='tsc-scale'/>
      <feature policy='require' name='tsc_adjust'/>
      <feature policy='require' name='virt-ssbd'/>
      <feature policy='require' name='vmcb-clean'/>
      <feature policy='require' name='x2apic'/>
    </mode>
    <mode name='custom' supported='yes'>
      <model usable='yes'>486</model>
      <model usable='yes'>pentium</model>
      <model usable='yes'>pentium2</model>
      <model usable='yes'>pentium3</model>
      <model usable='yes'>pentiumpro</model>
      <model usable='yes'>coreduo</model>
      <model usable='yes'>n270</model>
      <model usable='yes'>core2duo</model>
      <model usable='yes'>qemu32</model>
      <model usable='yes'>kvm32</model>
      <model usable='yes'>qemu64</model>
      <model usable='yes'>kvm64</model>
      <model usable='yes'>Conroe</model>
      <model usable='yes'>Penryn</model>
      <model usable='yes'>Nehalem</model>
      <model usable='yes'>Nehalem-IBRS</model>
      <model usable='yes'>Westmere</model>
      <model usable='yes'>Westmere-IBRS</model>
      <model usable='yes'>SandyBridge</model>
      <model usable='yes'>SandyBridge-IBRS</model>
      <model usable='no'>IvyBridge</model>
      <model usable='no'>IvyBridge-IBRS</model>
      <model usable='no'>Haswell-noTSX</model>
      <model usable='no'>Haswell-noTSX-IBRS</model>
      <model usable='no'>Haswell</model>
      <model usable='no'>Haswell-IBRS</model>
      <model usable='no'>Broadwell-noTSX</model>
      <model usable='no'>Broadwell-noTSX-IBRS</model>
      <model usable='no'>Broadwell</model>
      <model usable='no'>Broadwell-IBRS</model>
      <model usable='no'>Skylake-Client</model>
      <model usable='no'>Skylake-Client-IBRS</model>
      <model usable='no'>Skylake-Client-noTSX-IBRS</model>
      <model usable='no'>Skylake-Server</model>
      <model usable='no'>Skylake-Server-IBRS</model>
      <model usable='no'>Skylake-Server-noTSX-IBRS</model>
      <model usable='no'>Cascadelake-Server</model>
      <model usable='no'>Cascadelake-Server-noTSX</model>
      <model usable='no'>Icelake-Client</model>
      <model usable='no'>Icelake-Client-noTSX</model>
      <model usable='no'>Icelake-Server</model>
      <model usable='no'>Icelake-Server-noTSX</model>
      <model usable='no'>Cooperlake</model>
      <model usable='no'>Snowridge</model>
      <model usable='no'>athlon</model>
      <model usable='no'>phenom</model>
      <model usable='yes'>Opteron_G1</model>
      <model usable='yes'>Opteron_G2</model>
      <model usable='yes'>Opteron_G3</model>
      <model usable='no'>Opteron_G4</model>
      <model usable='no'>Opteron_G5</model>
      <model usable='yes'>EPYC</model>
      <model usable='yes'>EPYC-IBPB</model>
      <model usable='yes'>EPYC-Rome</model>
      <model usable='no'>EPYC-Milan</model>
      <model usable='yes'>Dhyana</model>
      <model usable='no'>SapphireRapids</model>
      <model usable='no'>EPYC-Genoa</model>
    </mode>
  </cpu>
</domainCapabilities>
