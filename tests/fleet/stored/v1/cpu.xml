<cpu>
  <arch>x86_64</arch>
  <model>Nehalem</model>
  <vendor>AMD</vendor>
  <signature family='23' model='49' stepping='0'/>
</cpu>
