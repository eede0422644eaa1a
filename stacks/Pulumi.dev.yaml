encryptionsalt: v1:C/e1MJA5Txk=:v1:mlCyyWVTTaThbdwc:ThU4s+opApiMr1I/X0OBc4CCx7k0CA==
config:
  novapool:fleet: stacks/dev/fleet.yaml
  novapool:protect: false
  novapool:keystone_password:
    secure: v1:GcfMiLbKzztw4YYP:czZHTYc5IMYmYMnH1GCr4k6ocrhhtRXIxXi6S8DXxw==
  novapool:message_bus_password:
    secure: v1:9WpnEYFBRyChCTx7:qOkI076tZ2yVAkOiITb0UIhqDYI4KquE0eMPAbbhug==
