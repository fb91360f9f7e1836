-- The scopes that the user gave an op: `big` for jit(step)/transpose(jvp(big))/dot_general.
CREATE OR REPLACE MACRO _layer(framework_name) AS
nullif(framework_name
    .regexp_replace('[^/]*$', '')
    -- TensorFlow puts a gradient under its forward op.
    .regexp_replace('^(.*/)?gradient(?:s|s_\d+|_tape)/(.*?)(?:[^/]*_grad/.*|[A-Z]\w*/)?$', '\2')
    .regexp_replace('\b(p?jit|pmap)\([^()/]*\)|\b(transpose|jvp|vmap)\(|\)', '', 'g')
    .regexp_replace('(^|/)((while/(body|cond)|closed_call|checkpoint|rematted_computation|shard_map)/)+', '/', 'g')
    .regexp_replace('/+', '/', 'g')
    .trim('/'),
'');
