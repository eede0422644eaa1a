<!-- Generated example, not a real host: see scripts/generate_example_cpus.py. -->
<capabilities>
  <host>
    <cpu>
      <arch>x86_64</arch>
      <model>EPYC-Rome</model>
      <vendor>AMD</vendor>
      <microcode version='137367674'/>
      <signature family='23' model='49' stepping='0'/>
      <feature name='amd-ssbd'/>
      <feature name='cmp_legacy'/>
      <feature name='extapic'/>
      <feature name='ht'/>
      <feature name='ibrs'/>
      <feature name='ibs'/>
      <feature name='invtsc'/>
      <feature name='lbrv'/>
      <feature name='monitor'/>
      <feature name='osxsave'/>
      <feature name='pause-filter'/>
      <feature name='perfctr_nb'/>
      <feature name='pfthreshold'/>
      <feature name='skinit'/>
      <feature name='tce'/>
      <feature name='topoext'/>
      <feature name='tsc-scale'/>
      <feature name='vmcb-clean'/>
      <feature name='wdt'/>
    </cpu>
  </host>
</capabilities>
